// A preamble comes before a task's input, and carries what its runner needs to know: a command's
// further arguments. Most tasks have none. Its size is a multiple of PAYLOAD_ALIGNMENT.
//
//     uint32_t argument_count; then that many strings, each with its NUL; then padding
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <weir.h>

size_t preamble_size(const weir_task_options *options);
void preamble_write(unsigned char *preamble, const weir_task_options *options);

// Returns a list, to be freed, of the words of `program` and then the arguments, ended by NULL. The
// arguments are copies. NULL if the preamble is not well formed.
char **preamble_command(const char *const *program, const unsigned char *preamble, size_t size);
