#include "base/install.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

char *install_path(const void *in_library, const char *name, char path[PATH_MAX])
{
    // A program that links libweir.a has only the folder that the archive was built for.
    char origin[PATH_MAX] = WEIR_LIBDIR;

    Dl_info info;
    struct link_map *library;
    if (dladdr1(in_library, &info, (void **)&library, RTLD_DL_LINKMAP) &&
        strstr(library->l_name, "libweir.so"))
        dlinfo(library, RTLD_DI_ORIGIN, origin);

    snprintf(path, PATH_MAX, "%.3900s/weir/%.100s", origin, name);
    return path;
}
