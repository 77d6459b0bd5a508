// The settings that make a pool a node.
#pragma once

#include "base/text.h"
#include "scheduler/settings.h"

// Sets the key that is the suggestion's word. If that is none of TEXT_SETTING_MAP, offers each of
// them and returns WEIR_ENOENT.
int settings_set_text(struct membership *membership, struct suggestion *key, const char *value);

int settings_complete_membership(struct settings *settings);
