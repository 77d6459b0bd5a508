// weir-exporter [HOST:]PORT: what `weir metrics --listen` runs. It connects anew for each request,
// and so outlasts a restart of the pool.
#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/prometheus.h"

enum { EXIT_USAGE = 2, CONNECTIONS_MAX = 64, TIMEOUT_SECONDS = 30 };

static _Noreturn void fail(int status, const char *reason)
{
    char line[4096];
    fprintf(stderr, "weir: %s\n", text_escape(line, sizeof line, reason, strlen(reason)));
    exit(status);
}

static unsigned write_body(const char *method, const char *url, FILE *body)
{
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return MHD_HTTP_METHOD_NOT_ALLOWED;
    if (strcmp(url, "/metrics") != 0 && strcmp(url, "/") != 0) {
        fputs("the metrics are at /metrics\n", body);
        return MHD_HTTP_NOT_FOUND;
    }

    weir_pool *pool;
    int error = weir_connect(NULL, &pool) ?: prometheus_write(pool, body);
    if (error)
        fprintf(body, "%s\n", weir_error_detail());
    weir_disconnect(pool);
    return error ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK;
}

static enum MHD_Result answer(void *unused, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **state)
{
    (void)unused, (void)version, (void)upload, (void)upload_size, (void)state;
    char *text;
    size_t size;
    FILE *body = open_memstream(&text, &size);
    if (!body)
        return MHD_NO;
    unsigned status = write_body(method, url, body);
    fclose(body);

    struct MHD_Response *response =
        MHD_create_response_from_buffer(size, text, MHD_RESPMEM_MUST_COPY);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    free(text);
    return result;
}

// An IPv6 host is in brackets.
static struct addrinfo *find_address(char *text)
{
    char *colon = strrchr(text, ':');
    char *port = text_trim(colon ? colon + 1 : text);
    if (colon)
        *colon = '\0';

    char *host = colon ? text_trim(text) : "";
    if (*host == '[')
        host++;
    if (strchr(host, ']'))
        *strchr(host, ']') = '\0';

    if (units_parse_integer(port, 0, UINT16_MAX, &(int64_t){0}) < 0) {
        error_describe("--listen takes PORT or HOST:PORT; %s", error_detail());
        fail(EXIT_USAGE, error_detail());
    }

    struct addrinfo *address;
    int error = getaddrinfo(*host ? host : "127.0.0.1", port,
                            &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &address);
    if (error) {
        error_describe("--listen %s: %s", host, gai_strerror(error));
        fail(EXIT_USAGE, error_detail());
    }
    return address;
}

static int listen_at(struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (fd < 0 || bind(fd, address->ai_addr, address->ai_addrlen) < 0 ||
        listen(fd, CONNECTIONS_MAX) < 0) {
        error_describe_errno("cannot listen there");
        fail(EXIT_FAILURE, error_detail());
    }

    // With port 0 the kernel has chosen one.
    char host[NI_MAXHOST];
    char port[NI_MAXSERV];
    getsockname(fd, address->ai_addr, &address->ai_addrlen);
    getnameinfo(address->ai_addr, address->ai_addrlen, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    dprintf(STDOUT_FILENO,
            address->ai_family == AF_INET6 ? "serving http://[%s]:%s/metrics\n"
                                           : "serving http://%s:%s/metrics\n",
            host, port);
    freeaddrinfo(address);
    return fd;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        fail(EXIT_USAGE, "this is run by `weir metrics --listen`");
    struct addrinfo *address = find_address(argv[1]);

    weir_pool *pool;
    if (weir_connect(NULL, &pool) < 0)
        fail(EXIT_FAILURE, weir_error_detail());
    weir_disconnect(pool);

    if (!MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, answer, NULL,
                          MHD_OPTION_LISTEN_SOCKET, listen_at(address), MHD_OPTION_CONNECTION_LIMIT,
                          CONNECTIONS_MAX, MHD_OPTION_CONNECTION_TIMEOUT, TIMEOUT_SECONDS,
                          MHD_OPTION_END))
        fail(EXIT_FAILURE, "libmicrohttpd cannot start");
    for (;;)
        pause();
}
