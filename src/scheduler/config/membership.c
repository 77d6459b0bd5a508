#include "scheduler/config/membership.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/placement.h"
#include "base/units.h"

// Each reads trimmed text into a field of the size that its kind has in `struct membership`.

static int read_urls(char *text, char *field)
{
    char *end = field;
    for (char *rest = text; rest;) {
        const char *url = text_trim(strsep(&rest, ", "));
        const char *scheme_end = strstr(url, "://");
        if (scheme_end && strncasecmp(url, "nats:", 5) != 0 && strncasecmp(url, "tls:", 4) != 0)
            return error_set(
                WEIR_EINVAL,
                "\"%.*s\" is not a broker's scheme; write nats://HOST:PORT or tls://HOST:PORT",
                (int)(scheme_end - url), url);

        size_t length = strlen(url) - (*url && url[strlen(url) - 1] == '/');
        if (length > 0)
            end = mempcpy(stpcpy(end, end > field ? "," : ""), url, length);
    }
    *end = '\0';
    return 0;
}

// The pool does not stay in this directory.
static int read_path(char *text, char *field)
{
    char directory[PATH_MAX] = "";
    if (*text && *text != '/' && !getcwd(directory, sizeof directory))
        return error_system("cannot tell the present directory");
    if (snprintf(field, PATH_MAX, "%s%s%s", directory, *directory ? "/" : "", text) >= PATH_MAX)
        return error_set(WEIR_ELIMIT, "the path is too long");
    return 0;
}

static int read_node(char *text, char *field)
{
    return placement_parse_node(text, field);
}

static int read_labels(char *text, char *field)
{
    return placement_parse_labels(text, field);
}

// It goes into NATS subjects.
static int read_word(char *text, char *field)
{
    size_t length =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    if (length == 0 || text[length] || !text_copy(field, POOL_NAME_SIZE, text))
        return error_set(WEIR_EINVAL, "\"%.100s\" is not 1 to %d letters, digits, '_' or '-'", text,
                         POOL_NAME_SIZE - 1);
    return 0;
}

int membership_set(struct membership *membership, struct suggestion *key, const char *value)
{
    static const struct {
        const char *name;
        size_t offset;
        int (*read)(char *text, char *field);
    } keys[] = {
#define TEXT_SETTING_KEY(key, kind, help) {#key, offsetof(struct membership, key), read_##kind},
        TEXT_SETTING_MAP(TEXT_SETTING_KEY)};

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        text_suggest(key, keys[i].name);
        if (strcasecmp(key->word, keys[i].name) != 0)
            continue;

        char copy[PATH_MAX];
        char field[PATH_MAX];
        int error = text_copy(copy, sizeof copy, value)
                        ? keys[i].read(text_trim(copy), field)
                        : error_set(WEIR_ELIMIT, "it is over %d bytes long", PATH_MAX - 1);
        if (!error)
            memcpy((char *)membership + keys[i].offset, field, strlen(field) + 1);
        return error;
    }
    return WEIR_ENOENT;
}

int membership_complete(struct membership *own)
{
    if (*own->join && !*own->key)
        return error_set(
            WEIR_EINVAL,
            "--join needs the cluster's key, since a task is code to run; make one with `weir "
            "keygen FILE`, copy it to each node, and give it with --key FILE");
    if (!*own->join && (*own->key || own->idle_exit_ns))
        return error_set(WEIR_EINVAL, "%s is for a pool that joins a cluster; add --join URL",
                         *own->key ? "--key" : "idle_exit");
    if (!*own->tls_cert != !*own->tls_key)
        return error_set(WEIR_EINVAL, "tls_cert and tls_key go together");
    if (own->node_timeout_ns < 4 * own->heartbeat_ns)
        return error_set(
            WEIR_EINVAL, "node_timeout (%s) must be at least four heartbeats (%s each)",
            units_duration(own->node_timeout_ns).text, units_duration(own->heartbeat_ns).text);

    char host[NODE_NAME_SIZE] = "";
    gethostname(host, sizeof host - 1);
    if (!*own->node && placement_parse_node(host, own->node) < 0)
        text_copy(own->node, sizeof own->node, "localhost");
    if (!*own->cluster)
        text_copy(own->cluster, sizeof own->cluster, "weir");

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    own->founded_ns = now.tv_sec * SECOND_NS + now.tv_nsec;
    return 0;
}
