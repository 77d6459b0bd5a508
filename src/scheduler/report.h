// The pool's state as JSON. docs/commands.md lists the fields, which only ever grow in number.
#pragma once

// Returns a sealed file, or an error.
int report_write(const char *subject);
