// Where a pool's journal and its tasks' logs lie:
//
//     STATE/NAME@HOST-UID/journal.db       with -HASH after the UID, if WEIR_RUNTIME_DIR is set
//     STATE/NAME@HOST-UID/logs/
//
// So pools that can run side by side never share one, even in a home that several hosts mount.
#pragma once

#include "base/folder.h"

#define LOCATION_JOURNAL "journal.db"
#define LOCATION_LOGS "logs"

// `state_dir` is the setting, or "". Gives the journal's folder, which need not exist.
int location_find(const struct folder *folder, const char *state_dir, char path[PATH_MAX]);

// It is present if there is something in its place, or may be: the disk does not always say. It is
// forbidden if this user may not look, as when `su` has left HOME at another user's.
enum presence { JOURNAL_ABSENT, JOURNAL_PRESENT, JOURNAL_FORBIDDEN };
enum presence location_look(const char *folder);

static inline bool location_has_journal(const char *folder)
{
    return location_look(folder) == JOURNAL_PRESENT;
}

// Creates the folder and those above it, so that a power cut leaves them.
int location_create(const char *folder);

// Only one pool may use the journal. Returns a descriptor that holds the lock, or an error. It
// waits for a while, since the writer of a pool that was killed may not have gone yet.
int location_lock(const char *folder);

// Puts the folder's entries on the disk.
bool location_sync(const char *folder);

// How much more this user can write on its file system; INT64_MAX if that does not say.
int64_t location_room(const char *folder);
