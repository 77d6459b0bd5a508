// The journal's tables. docs/journal.md explains them to users, whose journals must open in every
// later release. So a released step is never changed: a change to the schema is one more step.
#pragma once

enum {
    SCHEMA_APPLICATION_ID = 0x57656972, // "Weir"
    SCHEMA_VERSION = 1,
};

// The SQL that takes a journal from each version to the next. An empty file has version 0.
extern const char *const schema_steps[SCHEMA_VERSION];
