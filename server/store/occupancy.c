#include "server/store/occupancy.h"

occupancy occupancy_make(int database_count) {
    return (occupancy){
        .database_count = database_count,
        .databases = memory_allocate(NULL, (size_t)database_count * sizeof(int)),
        .is_listed = memory_allocate_zeroed(NULL, (size_t)database_count * sizeof(bool)),
        .deadlines = deadlines_make(NULL),
    };
}

void occupancy_free(occupancy *occupancy) {
    memory_free(NULL, occupancy->databases, (size_t)occupancy->database_count * sizeof(int));
    memory_free(NULL, occupancy->is_listed, (size_t)occupancy->database_count * sizeof(bool));
    deadlines_free(&occupancy->deadlines);
}

void occupancy_add(occupancy *occupancy, int database) {
    if (occupancy->is_listed[database]) return;
    occupancy->is_listed[database] = true;
    occupancy->databases[occupancy->count++] = database;
}

void occupancy_remove_at(occupancy *occupancy, int index) {
    occupancy->is_listed[occupancy->databases[index]] = false;
    occupancy->databases[index] = occupancy->databases[--occupancy->count];
}
