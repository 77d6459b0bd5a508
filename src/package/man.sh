#!/bin/sh
# usage: man.sh WEIR FOLDER
# Writes the manual pages from the command's help and from weir.h, so that they say what those do.
set -eu
weir=$1
folder=$2
header=$(dirname "$0")/../../include/weir.h
version=$("$weir" --version)
commands=$("$weir" --help | sed -n 's/^  \([a-z]\{1,\}\) .*/\1/p')
mkdir -p "$folder/man1" "$folder/man3"

escape() { sed 's/\\/\\e/g; s/-/\\-/g; s/`\([^`]*\)`/\\fB\1\\fR/g; s/^[.'"'"']/\\\&&/'; }
begin() { printf '.TH %s %s "" "%s"\n.SH NAME\n%s \\- %s\n' "$(echo "$1" | tr a-z A-Z)" "$2" "$version" "$1" "$3"; }

# An indented line is an item, whose name ends where two spaces come.
from_help() {
    escape | awk '
        sub(/^usage: /, "") { print ".SH SYNOPSIS\n" $0 "\n.SH DESCRIPTION"; next }
        sub(/^Example: /, "") { print ".SH EXAMPLE\n.nf\n" $0 "\n.fi"; next }
        sub(/^    +/, "") { print; next }
        sub(/^  /, "") { name = $0; if (!sub(/  .*/, "", name)) sub(/ .*/, "", name)
                         text = substr($0, length(name) + 1); sub(/^ +/, "", text)
                         print ".TP\n\\fB" name "\\fR\n" text; next }
        /^$/ { gap = 1; next }
        { if (gap) print ".PP"; gap = 0; print }'
}

for command in $commands; do
    {
        begin "weir-$command" 1 "$("$weir" --help | sed -n "s/^  $command  *//p" | escape)"
        "$weir" "$command" --help | from_help
        printf '.SH SEE ALSO\n.BR weir (1)\n'
    } > "$folder/man1/weir-$command.1"
done

{
    begin weir 1 'a task scheduler for the processes of a Linux host'
    "$weir" --help | from_help
    printf '.SH SEE ALSO\n'
    for command in $commands; do printf '.BR weir\\-%s (1),\n' "$command"; done
    printf '.BR weir (3)\n'
} > "$folder/man1/weir.1"

{
    begin weir 3 'the C API of the Weir task scheduler'
    printf '.SH SYNOPSIS\n.B #include <weir.h>\n.PP\nCompile and link with \\fBpkg\\-config \\-\\-cflags \\-\\-libs weir\\fR.\n'
    printf '.SH DESCRIPTION\n.nf\n'
    grep -v '^#\(if\|endif\|include\|define WEIR_H\)\|^extern "C"\|^}$' "$header" | cat -s |
        sed 's|^// ---- \(.*[^ -]\) -*$|@\1|' | escape | sed 's/^@\(.*\)/.SH \U\1\E\n.nf/'
    printf '.SH SEE ALSO\n.BR weir (1)\n'
} > "$folder/man3/weir.3"

for name in $(sed -n 's/^[a-z].*[ *]\(weir_[a-z_]*\)(.*/\1/p' "$header"); do
    echo '.so man3/weir.3' > "$folder/man3/$name.3"
done
