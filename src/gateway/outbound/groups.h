// Groups that the gateway places. It takes the group's permit, and asks each chosen node to prepare
// a bundle. A node says at once whether it has, and never keeps one waiting; if all have, the
// origin commits, and else it releases them and tries again after a random pause. So two origins
// cannot deadlock, and what a dead origin prepared expires.
#pragma once

#include "gateway/outbound/routes.h"

void groups_step(struct outbound_channel *outbound_channel);

// Whether the nodes could hold the group's minimum if they were empty.
bool groups_could_fit(const struct outbound_channel *outbound_channel);

// Where the bundle of an outbound channel's work is, if the gateway has placed it.
struct home groups_home(const struct outbound_channel *outbound_channel);

message_handler groups_on_news;

// Only the bundles that were on it are placed again.
void groups_lose(struct peer *peer);
