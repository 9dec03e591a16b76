/* table.h - aligned columns on standard output. Cells are escaped for the terminal. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct Table Table;

Table *table_new(const char *first_heading, ...) G_GNUC_NULL_TERMINATED;
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* Each adds the next cell; rows wrap by themselves. NULL or empty text shows as "-". */
void table_add(Table *table, const char *text);
void table_add_format(Table *table, const char *format, ...) G_GNUC_PRINTF(2, 3);
void table_add_size(Table *table, int64_t bytes);
/* From RFC 3339, as "5 minutes ago". */
void table_add_time(Table *table, const char *time);

void table_print(const Table *table);
