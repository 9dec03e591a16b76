/* COPY and ADD: the chosen entries, renamed, become an archive that the step's guest unpacks. */
#include "base/paths.h"
#include "crypto/digest.h"
#include "docker/build/builder.h"
#include "docker/container/survey.h"
#include "docker/values.h"

#define GLOB_LETTERS "*?["
#define MAX_STAT_SIZE 8192
#define PART_SIZE 65536

typedef struct {
    const Context *context;
    const ContextEntry *entry;
    char *name;      /* under which a file goes into a folder */
    bool keep_owner; /* it does not come from the user's own folder */
} Source;

typedef struct {
    char **patterns;
    char *target, *owner;
    const char *stage; /* the ID of the image that it copies from, or NULL */
    bool into_folder, unpacks;
    int64_t mode;        /* or -1 */
    GArray *sources;     /* of Source */
    GPtrArray *contexts; /* that some of those lie in */
} Copy;

static void copy_clear(Copy *copy)
{
    for (unsigned i = 0; i < copy->sources->len; i++)
        g_free(g_array_index(copy->sources, Source, i).name);
    g_array_unref(copy->sources);
    g_ptr_array_unref(copy->contexts);
    g_strfreev(copy->patterns);
    g_free(copy->target);
    g_free(copy->owner);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Copy, copy_clear)

/* The result is the copy's. */
static Context *read_context(Copy *copy, ApiSource *source, void *from, GError **error)
{
    g_autofree char *home = paths_home();
    Context *context = context_read(source, from, home, error);
    if (context)
        g_ptr_array_add(copy->contexts, context);
    return context;
}

/* What ADD takes for an archive, it unpacks. Anything else stays a file. */
static bool unpack_if_archive(Copy *copy, Source *source, GError **error)
{
    TarEntry header;
    ContextFile file;
    if (!context_open(source->context, source->entry, &header, &file, error))
        return false;
    g_autoptr(GError) problem = NULL;
    Context *inner = read_context(copy, context_file_read, &file, &problem);
    g_autoptr(GPtrArray) entries = inner ? context_match(inner, "*") : NULL;
    if (entries && entries->len)
        *source = (Source){ inner, context_find(inner, "/"), source->name, true };
    if (inner || error_is(problem, "context.invalid") ||
        (error_is(problem, "archive.invalid") && !strstr(source->name, ".t")))
        return true;
    g_propagate_prefixed_error(error, g_steal_pointer(&problem), "%s: ", source->name);
    return false;
}

static bool add_source(Copy *copy, const Context *context, const char *path, const char *shown,
                       GError **error)
{
    Source source = { context, context_find(context, path), NULL, copy->stage != NULL };
    if (!source.entry)
        return fail(error, "file.not_found",
                    "%.200s is not among the files to copy from\n"
                    "Check its name, and that .dockerignore does not list it.",
                    shown);
    source.name = g_path_get_basename(shown);
    bool added = !copy->unpacks || source.entry->type == TAR_FOLDER ||
                 unpack_if_archive(copy, &source, error);
    g_array_append_val(copy->sources, source);
    return added;
}

static bool add_sources(Copy *copy, const Context *context, const char *pattern, const char *shown,
                        GError **error)
{
    if (!strpbrk(pattern, GLOB_LETTERS) || context_find(context, pattern))
        return add_source(copy, context, pattern, shown, error);
    g_autoptr(GPtrArray) matches = context_match(context, pattern);
    for (unsigned i = 0; i < matches->len; i++) {
        const char *path = ((const ContextEntry *)matches->pdata[i])->path;
        if (!add_source(copy, context, path, path, error))
            return false;
    }
    return true;
}

static Link *open_archive(Builder *builder, const char *sandbox, const char *path, const char *mode,
                          GError **error)
{
    return link_open(builder->call, "POST", sandbox, "/archive/read",
                     json_pack("{s[ss]}", "args", path, mode), error);
}

/* NULL if there is no such file. */
static json_t *stat_in(Builder *builder, const char *sandbox, const char *path, GError **error)
{
    g_autoptr(Link) link = open_archive(builder, sandbox, path, "stat", error);
    g_autoptr(GBytes) bytes = link ? link_collect(link, MAX_STAT_SIZE, error) : NULL;
    if (!bytes)
        return NULL;
    Reader text = reader_of(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)), line;
    json_t *stat = reader_until(&text, '\0', &line) ? survey_parse_stat(line, path) : NULL;
    return stat ? stat
                : fail_null(error, "guest.damaged", "the guest did not describe %.200s", path);
}

typedef struct {
    Link *link;
    Reader held;
    bool past_stat;
} ArchiveStream;

static ssize_t read_archive(void *data, void *bytes, size_t capacity, GError **error)
{
    ArchiveStream *stream = data;
    while (!stream->past_stat || stream->held.left == 0) {
        if (!link_next_data(stream->link, &stream->held))
            return link_finish_tool(stream->link, error) ? 0 : -1;
        stream->past_stat = stream->past_stat || reader_until(&stream->held, '\0', &(Reader){ 0 });
    }
    size_t size = MIN(capacity, stream->held.left);
    return reader_copy(&stream->held, bytes, size) ? (ssize_t)size : -1;
}

/* Fetches the file, or the folder in which a pattern's first wildcard stands. */
static bool fetch_source(Builder *builder, const char *sandbox, Copy *copy, const char *wanted,
                         GError **error)
{
    g_autofree char *pattern = g_canonicalize_filename(wanted, "/");
    size_t plain = strcspn(pattern, GLOB_LETTERS);
    while (pattern[plain] && pattern[plain] != '/')
        plain--;
    g_autofree char *top = g_strndup(pattern, MAX(plain, 1));
    g_autoptr(json_t) stat = stat_in(builder, sandbox, top, error);
    const char *real = text_or(stat, "linkTarget", top);
    g_autoptr(Link) link = stat ? open_archive(builder, sandbox, real, "tree", error) : NULL;
    Context *context =
        link ? read_context(copy, read_archive, &(ArchiveStream){ link }, error) : NULL;
    g_autofree char *name = g_path_get_basename(real),
                    *inside = g_strconcat(name, pattern + plain, NULL);
    return context && add_sources(copy, context, inside, pattern, error);
}

static bool fetch_sources(Builder *builder, const char *sandbox, void *data, GError **error)
{
    Copy *copy = data;
    for (char **pattern = copy->patterns; *pattern; pattern++)
        if (!fetch_source(builder, sandbox, copy, *pattern, error))
            return false;
    return true;
}

typedef struct {
    const Copy *copy;
    ApiSink *sink;
    void *to;
    bool timeless; /* for the cache, to which a file's age does not matter */
} Packer;

static bool pack_entry(const Packer *packer, const Source *source, const ContextEntry *entry,
                       const char *path, GError **error)
{
    TarEntry header;
    ContextFile file;
    if (!context_open(source->context, entry, &header, &file, error))
        return false;
    if (g_strlcpy(header.path, path, sizeof header.path) >= sizeof header.path)
        return fail(error, "file.too_large", "the name %.200s... is too long", path);
    header.mtime = packer->timeless ? 0 : header.mtime;
    header.mode = packer->copy->mode < 0 ? header.mode : (uint64_t)packer->copy->mode;
    if (!source->keep_owner)
        header.uid = header.gid = 0;
    uint8_t part[PART_SIZE];
    Writer out = writer_into(part, sizeof part);
    tar_put_header(&out, &header);
    ssize_t size = (ssize_t)out.size;
    while (size > 0)
        size = packer->sink(packer->to, part, (size_t)size, error)
                   ? context_file_read(&file, part, sizeof part, error)
                   : -1;
    return size == 0 && packer->sink(packer->to, tar_zeros, tar_padding(header.size), error);
}

/* A folder gives its contents. A target folder that exists keeps its own mode and owner. */
static bool pack_source(const Packer *packer, const Source *source, bool target_is_folder,
                        GError **error)
{
    const Copy *copy = packer->copy;
    const ContextEntry *top = source->entry;
    if (top->type != TAR_FOLDER) {
        g_autofree char *path = g_build_filename(
            copy->target, copy->into_folder || target_is_folder ? source->name : NULL, NULL);
        return pack_entry(packer, source, top, path, error);
    }
    if (!target_is_folder && !pack_entry(packer, source, top, copy->target, error))
        return false;
    g_autoptr(GPtrArray) entries = context_beneath(source->context, top);
    for (unsigned i = 0; i < entries->len; i++) {
        const ContextEntry *entry = entries->pdata[i];
        g_autofree char *path =
            g_build_filename(copy->target, entry->path + strlen(top->path), NULL);
        if (!pack_entry(packer, source, entry, path, error))
            return false;
    }
    return true;
}

static bool pack(const Packer *packer, bool target_is_folder, GError **error)
{
    const Copy *copy = packer->copy;
    if (copy->sources->len == 0)
        return fail(error, "file.not_found", "no file matches %.200s", copy->patterns[0]);
    if (copy->sources->len > 1 && !copy->into_folder && !target_is_folder && !packer->timeless)
        return fail(error, "dockerfile.invalid", "several files go to %.200s\nEnd it with a /.",
                    copy->target);
    for (unsigned i = 0; i < copy->sources->len; i++)
        if (!pack_source(packer, &g_array_index(copy->sources, Source, i), target_is_folder, error))
            return false;
    return packer->sink(packer->to, tar_zeros, sizeof tar_zeros, error);
}

static bool copy_in(Builder *builder, const char *sandbox, void *data, GError **error)
{
    Copy *copy = data;
    if (copy->stage && !builder_in_sandbox(builder, copy->stage, fetch_sources, copy, error))
        return false;
    g_autofree char *as_folder = g_strconcat(copy->target, "/.", NULL);
    g_autoptr(json_t) folder = stat_in(builder, sandbox, as_folder, NULL);
    g_autofree char *owner = *copy->owner ? g_strconcat("--owner=", copy->owner, NULL) : NULL;
    g_autoptr(Link) link = link_open(builder->call, "POST", sandbox, "/archive/write",
                                     json_pack("{s[ss*]}", "args", "/", owner), error);
    return link && pack(&(Packer){ copy, link_write_input, link }, folder != NULL, error) &&
           link_end_tool(link, error);
}

static bool add_to_digest(void *digest, const void *bytes, size_t size, GError **error)
{
    digest_add(digest, bytes, size);
    return true;
}

static bool read_instruction(const Builder *builder, const Instruction *instruction,
                             const json_t *variables, Copy *copy, GError **error)
{
    copy->unpacks = instruction_is(instruction, "ADD");
    if (!instruction_check_flags(
            instruction, copy->unpacks ? " chown chmod link " : " chown chmod link from ", error) ||
        !(copy->patterns = instruction_words(instruction, variables, error)) ||
        !(copy->owner = words_expand(text_or(instruction->flags, "chown", ""), instruction->escape,
                                     variables, error)))
        return false;
    const char *mode = json_get_string(instruction->flags, "chmod");
    if (mode && !g_ascii_string_to_signed(mode, 8, 0, 07777, &copy->mode, NULL))
        return fail(error, "dockerfile.invalid", "--chmod=%.20s is not an octal mode", mode);
    unsigned count = g_strv_length(copy->patterns);
    if (count < 2)
        return fail(error, "dockerfile.invalid", "%s needs a source and a target",
                    instruction->keyword);
    g_autofree char *target = g_steal_pointer(&copy->patterns[count - 1]);
    g_autofree char *folder =
        g_canonicalize_filename(text_or(builder->config, "WorkingDir", "/"), "/");
    copy->into_folder =
        g_str_has_suffix(target, "/") || g_str_has_suffix(target, "/.") || g_str_equal(target, ".");
    copy->target = g_canonicalize_filename(target, folder);
    for (char **pattern = copy->patterns; *pattern; pattern++)
        if (strstr(*pattern, "://") || g_str_has_prefix(*pattern, "git@"))
            return fail_unsupported("a URL as a source",
                                    "Fetch it in a RUN step, where the egress rules apply.", error);
    return true;
}

bool builder_copy(Builder *builder, const Instruction *instruction, GError **error)
{
    g_auto(Copy)
        copy = { .mode = -1,
                 .sources = g_array_new(FALSE, FALSE, sizeof(Source)),
                 .contexts = g_ptr_array_new_with_free_func((GDestroyNotify)context_free) };
    g_autoptr(json_t) variables = builder_variables(builder);
    if (!read_instruction(builder, instruction, variables, &copy, error))
        return false;
    const char *from = json_get_string(instruction->flags, "from");
    g_autofree char *name = from ? words_expand(from, instruction->escape, variables, error) : NULL;
    g_autoptr(json_t) stage = name ? builder_find_image(builder, name, false, error) : NULL;
    if (from && !stage)
        return false;
    copy.stage = json_get_string(stage, "digest");

    g_autoptr(Digest) digest = digest_new();
    for (char **pattern = copy.patterns; !from && *pattern; pattern++)
        if (!add_sources(&copy, builder->context, *pattern, *pattern, error))
            return false;
    if (!from && !pack(&(Packer){ &copy, add_to_digest, digest, true }, false, error))
        return false;
    g_autofree char *content = digest_finish_hex(digest);
    g_autoptr(json_t) causes =
        json_pack("[s s? s s o]", content, copy.stage, copy.target, copy.owner,
                  json_from_strings((const char *const *)copy.patterns));
    g_autofree char *inputs = json_canonical(causes);
    return builder_step(builder, instruction->text, inputs, copy_in, &copy, error);
}
