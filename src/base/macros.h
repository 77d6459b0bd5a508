#pragma once

#include <sys/param.h> // MIN, MAX, howmany, roundup

#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
