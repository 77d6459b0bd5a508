// Writes the rows of tasks, from their cells. Errors stick in the database.
#pragma once

#include "journal/writer/changes.h"

void tasks_write(const struct changes *changes);
