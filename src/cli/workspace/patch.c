#include "cli/workspace/patch.h"

#define CONTEXT 3
/* Comparisons of lines, after which the search gives up as it does at PATCH_MAX_EDITS. */
#define MAX_STEPS 50000000

typedef struct {
    Reader text; /* with its newline, if it has one */
    bool changed;
} Line;

typedef struct {
    Line *lines;
    int count;
} Lines;

static Lines split(Reader text)
{
    GArray *lines = g_array_new(FALSE, FALSE, sizeof(Line));
    while (text.left) {
        Reader rest = text, content;
        Line line = { 0 };
        if (!reader_take(&text, reader_until(&rest, '\n', &content) ? content.left + 1 : text.left,
                         &line.text))
            break;
        g_array_append_val(lines, line);
    }
    int count = (int)lines->len;
    g_array_set_size(lines, lines->len + 1);
    return (Lines){ (Line *)(void *)g_array_free(lines, FALSE), count };
}

static bool same(const Line *a, const Line *b)
{
    return a->text.left == b->text.left && memcmp(a->text.at, b->text.at, a->text.left) == 0;
}

/* Row d holds, for each diagonal k from -d to d in steps of 2, how far along `old` d edits reach.
 */
static size_t cell(int d, int k)
{
    return (size_t)d * (d + 1) / 2 + (k + d) / 2;
}

static bool came_by_adding(const int *reach, int d, int k)
{
    return k == -d || (k != d && reach[cell(d - 1, k - 1)] < reach[cell(d - 1, k + 1)]);
}

static void mark_route(const int *reach, int d, int k, Lines old, Lines new)
{
    for (; d > 0; d--) {
        bool added = came_by_adding(reach, d, k);
        k += added ? 1 : -1;
        int x = reach[cell(d - 1, k)];
        (added ? &new.lines[x - k] : &old.lines[x])->changed = true;
    }
}

/* Myers, "An O(ND) Difference Algorithm and Its Variations". */
static bool mark_fewest(Lines old, Lines new)
{
    int most = MIN(old.count + new.count, PATCH_MAX_EDITS), steps = 0;
    g_autofree int *reach = g_new0(int, cell(most, most) + 1);
    for (int d = 0; d <= most; d++)
        for (int k = -d; k <= d && steps < MAX_STEPS; k += 2) {
            int x = d == 0                        ? 0
                    : came_by_adding(reach, d, k) ? reach[cell(d - 1, k + 1)]
                                                  : reach[cell(d - 1, k - 1)] + 1;
            for (; x < old.count && x - k < new.count &&same(&old.lines[x], &new.lines[x - k]); x++)
                steps++;
            reach[cell(d, k)] = x;
            if (x == old.count && x - k == new.count) {
                mark_route(reach, d, k, old, new);
                return true;
            }
        }
    return false;
}

static void mark_changes(Lines old, Lines new)
{
    for (; old.count && new.count &&same(old.lines, new.lines); old.count--, new.count--) {
        old.lines++;
        new.lines++;
    }
    while (old.count && new.count && same(&old.lines[old.count - 1], &new.lines[new.count - 1])) {
        old.count--;
        new.count--;
    }
    if (old.count && new.count && mark_fewest(old, new))
        return;
    for (int i = 0; i < old.count; i++)
        old.lines[i].changed = true;
    for (int i = 0; i < new.count; i++)
        new.lines[i].changed = true;
}

static void add_line(GString *body, char sign, const Line *line)
{
    g_string_append_c(body, sign);
    g_string_append_len(body, (const char *)line->text.at, (gssize)line->text.left);
    if (body->str[body->len - 1] != '\n')
        g_string_append(body, "\n\\ No newline at end of file\n");
}

/* How many unchanged lines come next, and whether they run to the end of both texts. */
static int count_unchanged(Lines old, Lines new, int x, int y, bool *ret_last)
{
    int run = 0;
    while (x + run < old.count && y + run < new.count && !old.lines[x + run].changed &&
           !new.lines[y + run].changed)
        run++;
    *ret_last = x + run == old.count && y + run == new.count;
    return run;
}

/* Writes the hunk that starts at *x and *y, and moves them to its end. */
static void add_hunk(Patch *patch, Lines old, Lines new, int *x, int *y)
{
    g_autoptr(GString) body = g_string_new(NULL);
    int first_x = *x, first_y = *y;
    for (bool ends = false; !ends;) {
        int run = count_unchanged(old, new, *x, *y, &ends);
        ends |= run > 2 * CONTEXT;
        for (int i = 0; i < (ends ? MIN(run, CONTEXT) : run); i++, ++*x, ++*y)
            add_line(body, ' ', &old.lines[*x]);
        for (; !ends && *x < old.count && old.lines[*x].changed; ++*x, patch->deletions++)
            add_line(body, '-', &old.lines[*x]);
        for (; !ends && *y < new.count &&new.lines[*y].changed; ++*y, patch->additions++)
            add_line(body, '+', &new.lines[*y]);
    }
    g_string_append_printf(patch->hunks, "@@ -%d,%d +%d,%d @@\n", first_x + (*x > first_x),
                           *x - first_x, first_y + (*y > first_y), *y - first_y);
    g_string_append_len(patch->hunks, body->str, (gssize)body->len);
}

Patch patch_between(Reader old_text, Reader new_text)
{
    Lines old = split(old_text), new = split(new_text);
    mark_changes(old, new);
    Patch patch = { g_string_new(NULL) };
    for (int x = 0, y = 0;;) {
        bool last;
        int run = count_unchanged(old, new, x, y, &last);
        if (last)
            break;
        x += MAX(run - CONTEXT, 0);
        y += MAX(run - CONTEXT, 0);
        add_hunk(&patch, old, new, &x, &y);
    }
    g_free(old.lines);
    g_free(new.lines);
    return patch;
}

void patch_clear(Patch *patch)
{
    if (patch->hunks)
        g_string_free(g_steal_pointer(&patch->hunks), TRUE);
}
