// The pool as a node.
#include <string.h>

#include "scheduler/pool.h"
#include "scheduler/report.h"
#include "shm/gate.h"

// Without the passwords and tokens that they may hold.
static json_t *json_urls(const char *urls)
{
    char text[PATH_MAX];
    char *end = text;
    while (*urls) {
        size_t length = strcspn(urls, ",");
        length += urls[length] == ',';
        const char *scheme_end = memmem(urls, length, "://", 3);
        const char *user = scheme_end ? scheme_end + 3 : urls;
        const char *at = memrchr(user, '@', urls + length - user);
        const char *host = at ? at + 1 : user;

        end = mempcpy(mempcpy(end, urls, user - urls), host, urls + length - host);
        urls += length;
    }
    *end = '\0';
    return json_text(text);
}

json_t *report_cluster(void)
{
    const struct membership *own = &books->membership;
    if (!gate_exists(books))
        return json_null();

    json_t *shared = json_pack("{s:o, s:s}", "join", json_urls(own->join), "cluster", own->cluster);
#define SHARE_PATH(name) \
    if (*own->name)      \
    json_object_set_new(shared, #name, json_text(own->name))
    SHARE_PATH(key);
    SHARE_PATH(credentials);
    SHARE_PATH(tls_ca);
    SHARE_PATH(tls_cert);
    SHARE_PATH(tls_key);
    json_object_set_new(shared, "heartbeat", json_string(units_duration(own->heartbeat_ns).text));
    json_object_set_new(shared, "node_timeout",
                        json_string(units_duration(own->node_timeout_ns).text));

    return json_pack("{s:o, s:b, s:o}", "gateway_pid",
                     books->gateway.live ? json_integer(books->gateway.pid) : json_null(),
                     "connected", (bool)board->gate.is_connected, "settings", shared);
}

json_t *report_nodes(void)
{
    return json_pack("[{s:s, s:b, s:s, s:s, s:o}]", "name", books->membership.node, "local", true,
                     "state", books->phase == POOL_OPEN ? "running" : "draining", "labels",
                     books->membership.labels, "resources", report_resources());
}
