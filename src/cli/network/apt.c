#include "cli/network/apt.h"

#include "base/file.h"

#define MAX_SOURCES_SIZE (1 << 20)

static void clear_source(void *data)
{
    AptSource *source = data;
    g_free(source->uri);
    g_free(source->suite);
    g_free(source->components);
}

GArray *apt_sources_new(void)
{
    GArray *sources = g_array_new(false, false, sizeof(AptSource));
    g_array_set_clear_func(sources, clear_source);
    return sources;
}

static char **split_words(const char *text)
{
    g_auto(GStrv) pieces = g_strsplit_set(text ? text : "", " \t\n", -1);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    for (char **piece = pieces; *piece; piece++)
        if (**piece)
            g_strv_builder_add(words, *piece);
    return g_strv_builder_end(words);
}

/* `options` has lower-case keys. */
static void add_source(GArray *sources, const char *uri, const char *suite, char **components,
                       GHashTable *options)
{
    const char *signer = g_hash_table_lookup(options, "signed-by");
    AptSource source = {
        .uri = g_strdup(uri),
        .suite = g_strdup(suite),
        .components = g_strjoinv(" ", components),
        .trusted = g_strcmp0(g_hash_table_lookup(options, "trusted"), "yes") == 0,
        .own_signer = signer && !strstr(signer, "/debian-archive-"),
    };
    g_array_append_val(sources, source);
}

static void add_option(GHashTable *options, const char *text, char separator)
{
    const char *end = strchr(text, separator);
    if (end)
        g_hash_table_insert(options, g_ascii_strdown(text, end - text),
                            g_strstrip(g_strdup(&end[1])));
}

static GHashTable *options_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void apt_sources_add_lines(GArray *sources, const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        (*line)[strcspn(*line, "#")] = '\0';
        g_auto(GStrv) parts = g_strsplit_set(*line, "[]", 3);
        bool has_options = g_strv_length(parts) == 3;
        g_autoptr(GHashTable) options = options_new();
        g_auto(GStrv) settings = split_words(has_options ? parts[1] : NULL);
        for (char **setting = settings; *setting; setting++)
            add_option(options, *setting, '=');

        g_autofree char *rest =
            has_options ? g_strjoin(" ", parts[0], parts[2], NULL) : g_strdup(*line);
        g_auto(GStrv) words = split_words(rest);
        if (g_strv_length(words) >= 3 && g_str_equal(words[0], "deb"))
            add_source(sources, words[1], words[2], &words[3], options);
    }
}

static void add_stanza(GArray *sources, GHashTable *fields)
{
    g_auto(GStrv) types = split_words(g_hash_table_lookup(fields, "types"));
    g_auto(GStrv) uris = split_words(g_hash_table_lookup(fields, "uris"));
    g_auto(GStrv) suites = split_words(g_hash_table_lookup(fields, "suites"));
    g_auto(GStrv) components = split_words(g_hash_table_lookup(fields, "components"));
    if (g_strv_contains((const char *const *)types, "deb") &&
        g_strcmp0(g_hash_table_lookup(fields, "enabled"), "no") != 0)
        for (char **uri = uris; *uri; uri++)
            for (char **suite = suites; *suite; suite++)
                add_source(sources, *uri, *suite, components, fields);
    g_hash_table_remove_all(fields);
}

void apt_sources_add_stanzas(GArray *sources, const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(GHashTable) fields = options_new();
    g_autoptr(GString) field = g_string_new(NULL);
    for (char **line = lines; *line; line++) {
        if (**line == '#')
            continue;
        bool blank = *g_strchomp(*line) == '\0';
        if (!g_ascii_isspace(**line))
            g_string_truncate(field, 0);
        add_option(fields, g_string_append(field, *line)->str, ':');
        if (blank)
            add_stanza(sources, fields);
    }
    add_stanza(sources, fields);
}

static bool add_file(GArray *sources, const char *path, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return true;
    g_autofree char *text = file_read_text(path, MAX_SOURCES_SIZE, error);
    if (text)
        (g_str_has_suffix(path, ".sources") ? apt_sources_add_stanzas
                                            : apt_sources_add_lines)(sources, text);
    return text != NULL;
}

bool apt_sources_add_files(GArray *sources, const char *list, const char *parts, GError **error)
{
    if (!add_file(sources, list, error))
        return false;
    g_auto(GStrv) names = folder_list(parts);
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(parts, *name, NULL);
        bool wanted = g_str_has_suffix(*name, ".list") || g_str_has_suffix(*name, ".sources");
        if (wanted && !add_file(sources, path, error))
            return false;
    }
    return true;
}
