// The settings that make a pool a node.
#pragma once

#include "base/text.h"
#include "shm/membership.h"

// The fields of `struct membership` that are text.
#define TEXT_SETTING_MAP(X)                                                      \
    X(join, urls, "the brokers, as --join")                                      \
    X(key, path, "the cluster's key, from `weir keygen`")                        \
    X(node, node, "this node's name (the host's)")                               \
    X(labels, labels, "what selectors see of it: zone=east,disk=ssd")            \
    X(cluster, word, "tells apart the clusters that share a broker (weir)")      \
    X(credentials, path, "a NATS credentials file")                              \
    X(tls_ca, path, "the certificates that the broker's must be signed by")      \
    X(tls_cert, path, "this node's certificate, for a broker that asks for one") \
    X(tls_key, path, "its private key")

// Sets the key that is the suggestion's word. If that is none of TEXT_SETTING_MAP, offers each of
// them and returns WEIR_ENOENT.
int membership_set(struct membership *membership, struct suggestion *key, const char *value);

// Checks them together, and fills in the defaults. Its times must have been set.
int membership_complete(struct membership *own);
