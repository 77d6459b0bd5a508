// A parallel gzip: writes FILE.gz for each FILE. A gzip file may be any number of members end to
// end, so each piece is compressed by a task of its own, and the results are written in order.
//
//   cc gzip.c $(pkg-config --cflags --libs weir) -o weir-gzip && ./weir-gzip FILE...
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <weir.h>

enum { PIECE_SIZE = 512 * 1024, PIECES_IN_FLIGHT = 32, COMPRESSORS_MAX = 8 };

static void check(int error)
{
    if (error)
        errx(1, "%s", weir_error_detail());
}

// Reads straight into the pool's memory.
static weir_task submit_piece(weir_pool *pool, weir_queue *queue, FILE *input)
{
    void *buffer;
    weir_task task;
    check(weir_reserve(queue, PIECE_SIZE, NULL, &buffer, &task));
    check(weir_commit(pool, task, fread(buffer, 1, PIECE_SIZE, input)));
    return task;
}

static void write_piece(weir_pool *pool, weir_task task, FILE *output)
{
    weir_result result;
    check(weir_wait(pool, task, WEIR_FOREVER, &result));
    if (result.status != WEIR_DONE)
        errx(1, "a piece was not compressed: %s", result.message);

    fwrite(result.data, 1, result.size, output);
    check(weir_release(pool, task));
}

static void compress_file(weir_pool *pool, weir_queue *queue, const char *path)
{
    char output_path[PATH_MAX];
    snprintf(output_path, sizeof output_path, "%s.gz", path);
    FILE *input = fopen(path, "rb");
    FILE *output = input ? fopen(output_path, "wb") : NULL;
    if (!output)
        err(1, "%s", input ? output_path : path);

    weir_task tasks[PIECES_IN_FLIGHT] = {0};
    size_t submitted = 0;
    size_t written = 0;
    do {
        while (!feof(input) && !ferror(input) && submitted - written < PIECES_IN_FLIGHT)
            tasks[submitted++ % PIECES_IN_FLIGHT] = submit_piece(pool, queue, input);
        write_piece(pool, tasks[written++ % PIECES_IN_FLIGHT], output);
    } while (written < submitted || (!feof(input) && !ferror(input)));

    printf("%s: %ld bytes to %ld, in %zu tasks\n", path, ftell(input), ftell(output), written);
    if (ferror(input) || ferror(output) || fclose(output) != 0)
        err(1, "%s", path);
    fclose(input);
}

int main(int argc, char **argv)
{
    weir_queue_options options = {
        .size = sizeof options,
        .library = "./gzip_task.so",
        .function = "compress_piece",
        .setup = "make_compressor",
        .class_name = "gzip",
        .cap = COMPRESSORS_MAX,
        .retries = 1,
    };

    weir_pool *pool;
    weir_queue *queue;
    check(weir_launch(NULL, &pool));
    check(weir_queue_open(pool, &options, &queue));

    for (int i = 1; i < argc; i++)
        compress_file(pool, queue, argv[i]);

    weir_disconnect(pool);
    return 0;
}
