#include "cli/table.h"

#include <stdio.h>

#include "base/text.h"
#include "cli/print.h"

#define COLUMN_GAP 3

struct Table {
    size_t columns;
    GPtrArray *cells; /* row by row, the headings first */
};

Table *table_new(const char *first_heading, ...)
{
    Table *table = g_new0(Table, 1);
    table->cells = g_ptr_array_new_with_free_func(g_free);
    va_list headings;
    va_start(headings, first_heading);
    for (const char *heading = first_heading; heading; heading = va_arg(headings, const char *))
        table_add(table, heading);
    va_end(headings);
    table->columns = table->cells->len;
    return table;
}

void table_free(Table *table)
{
    if (table)
        g_ptr_array_unref(table->cells);
    g_free(table);
}

void table_add(Table *table, const char *text)
{
    g_ptr_array_add(table->cells, text_escape(text && *text ? text : "-", -1));
}

void table_add_format(Table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    table_add(table, text);
}

void table_add_size(Table *table, int64_t bytes)
{
    g_autofree char *text = bytes < 0 ? NULL : text_format_size((uint64_t)bytes);
    table_add(table, text);
}

void table_add_time(Table *table, const char *time)
{
    g_autofree char *text = relative_time(time);
    table_add(table, text);
}

static int display_width(const char *text)
{
    int width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        if (!g_unichar_iszerowidth(character))
            width += g_unichar_iswide(character) ? 2 : 1;
    }
    return width;
}

void table_print(const Table *table)
{
    g_autofree int *widths = g_new0(int, table->columns);
    for (size_t i = 0; i < table->cells->len; i++) {
        int width = display_width(table->cells->pdata[i]);
        widths[i % table->columns] = MAX(widths[i % table->columns], width);
    }
    for (size_t i = 0; i < table->cells->len; i++) {
        const char *cell = table->cells->pdata[i];
        size_t column = i % table->columns;
        if (column + 1 == table->columns)
            printf("%s\n", cell);
        else
            printf("%s%*s", cell, widths[column] - display_width(cell) + COLUMN_GAP, "");
    }
}
