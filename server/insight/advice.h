/* What MEMORY DOCTOR concludes from the curve of misses and from the patterns. */
#pragma once

#include "server/insight/insight.h"

/* Appends whole lines, or nothing while too little is known. They name no key or pattern, since MEMORY DOCTOR does not
 * need the admin category. */
void insight_advise(insight *insight, buffer *text);
