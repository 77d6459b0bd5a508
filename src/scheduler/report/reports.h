// The reports that weir_report() gives, by subject.
#pragma once

// `*text` is to be freed.
int reports_write(const char *subject, char **text);
