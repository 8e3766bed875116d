/* Sorts a list of members. */
#pragma once

#include "server/store/types/member_list.h"

/* The order of a sorted set: by score, and then by name. */
void member_list_sort_by_score(member_list *list);

/* The order of a small set: integers ascend. Other members keep their places. */
void member_list_sort_integers(member_list *list);
