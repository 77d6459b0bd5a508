#include "base/error.h"

const char *weir_strerror(int error)
{
    switch (error) {
#define ERROR_CASE(name, code, text) \
    case name:                       \
        return text;
        WEIR_ERROR_MAP(ERROR_CASE)
    default:
        return error >= 0 ? "success" : "unknown error";
    }
}

const char *weir_error_detail(void)
{
    return error_detail();
}

const char *weir_version(void)
{
    return WEIR_VERSION;
}
