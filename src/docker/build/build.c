/* `docker build`, as the classic builder does it: stages, arguments and tags. */
#include "base/file.h"
#include "base/paths.h"
#include "docker/build/builder.h"
#include "docker/build/config.h"
#include "docker/container/container.h"
#include "docker/endpoints.h"
#include "docker/image/reference.h"
#include "docker/values.h"

static void builder_clear(Builder *builder)
{
    g_clear_pointer(&builder->context, context_free);
    json_decref(builder->given);
    json_decref(builder->network);
    json_decref(builder->stages);
    json_decref(builder->config);
    json_decref(builder->arguments);
    g_free(builder->image);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Builder, builder_clear)

static const char *short_id(const Builder *builder)
{
    return strchr(builder->image, ':') ? strchr(builder->image, ':') + 1 : builder->image;
}

/* X-Registry-Config holds every login of the user's, by the registry's address. */
static const json_t *login_for(const json_t *logins, const char *reference)
{
    g_autofree char *first = g_strndup(reference, strcspn(reference, "/"));
    bool named =
        strchr(reference, '/') && (strpbrk(first, ".:") || g_str_equal(first, "localhost"));
    const char *registry = named && !g_str_equal(first, "docker.io") ? first : "index.docker.io",
               *address;
    json_t *login;
    json_object_foreach ((json_t *)logins, address, login) {
        const char *host =
            strstr(address, "://") ? strstr(address, "://") + strlen("://") : address;
        if (g_str_has_prefix(host, registry) && strcspn(host, "/") == strlen(registry))
            return login;
    }
    return NULL;
}

json_t *builder_find_image(Builder *builder, const char *name, bool pull, GError **error)
{
    g_autofree char *lower = g_ascii_strdown(name, -1), *reference = reference_complete(name);
    const char *stage = json_get_string(builder->stages, lower);
    if (stage || g_str_equal(name, "scratch"))
        return call_native(builder->call, "GET", IMAGE, stage ? stage : name, NULL, error);
    json_t *image = pull ? NULL : reference_find(builder->call, reference, NULL);
    if (image)
        return image;
    g_autoptr(json_t) logins = reference_logins(builder->call, "X-Registry-Config");
    g_autoptr(json_t) pulled =
        reference_pull(builder->call, reference, login_for(logins, reference), error);
    return pulled ? reference_find(builder->call, reference, error) : NULL;
}

/* A value comes from --build-arg, the instruction, or an ARG before the first FROM. */
static bool declare_arguments(Builder *builder, const Instruction *instruction, const json_t *outer,
                              GError **error)
{
    g_auto(GStrv) words = words_split(instruction->rest, instruction->escape);
    for (char **word = words; *word; word++) {
        g_auto(GStrv) parts = g_strsplit(*word, "=", 2);
        g_autoptr(json_t) variables = builder_variables(builder);
        g_autofree char *fallback =
            parts[1] ? words_expand(parts[1], instruction->escape, variables, error) : NULL;
        if (parts[1] && !fallback)
            return false;
        const char *value = json_get_string(builder->given, parts[0]);
        value = value ? value : fallback ? fallback : json_get_string(outer, parts[0]);
        if (value)
            json_object_set_new(builder->arguments, parts[0], json_string(value));
    }
    return instruction_check_flags(instruction, "", error);
}

static bool perform(Builder *builder, const Instruction *instruction, const json_t *outer,
                    GError **error)
{
    if (instruction_is(instruction, "ARG"))
        return declare_arguments(builder, instruction, outer, error);
    if (instruction_is(instruction, "RUN"))
        return builder_run(builder, instruction, error);
    if (instruction_is(instruction, "COPY") || instruction_is(instruction, "ADD"))
        return builder_copy(builder, instruction, error);
    builder->own_command |= instruction_is(instruction, "CMD");
    if (instruction_is(instruction, "ENTRYPOINT") && !builder->own_command)
        json_object_del(builder->config, "Cmd");
    g_autoptr(json_t) variables = builder_variables(builder);
    return (instruction_is(instruction, "MAINTAINER") ||
            config_apply(builder->config, instruction, variables, error)) &&
           builder_step(builder, instruction->text, "", NULL, NULL, error);
}

static bool fire_triggers(Builder *builder, const json_t *outer, GError **error)
{
    g_auto(GStrv) triggers = json_get_strings(builder->config, "OnBuild");
    g_autofree char *text = g_strjoinv("\n", triggers);
    g_autoptr(GPtrArray) instructions = dockerfile_parse(text, error);
    json_object_del(builder->config, "OnBuild");
    for (unsigned i = 0; instructions && i < instructions->len; i++) {
        const Instruction *trigger = instructions->pdata[i];
        if (!builder_say(builder, error, "# Trigger: %s\n", trigger->text) ||
            !perform(builder, trigger, outer, error))
            return false;
    }
    return instructions != NULL;
}

/* *ret_name is the stage's, in small letters, or NULL. */
static bool begin_stage(Builder *builder, const Instruction *from, const json_t *outer,
                        char **ret_name, GError **error)
{
    g_auto(GStrv) words = instruction_words(from, outer, error);
    g_autofree char *platform =
        words ? words_expand(text_or(from->flags, "platform", ""), from->escape, outer, error)
              : NULL;
    if (!platform || !instruction_check_flags(from, " platform ", error) ||
        !reference_check_platform(*platform ? platform : NULL, error))
        return false;
    unsigned count = g_strv_length(words);
    if ((count != 1 && (count != 3 || g_ascii_strcasecmp(words[1], "AS") != 0)) || !*words[0])
        return fail(error, "dockerfile.invalid", "FROM takes an image, and perhaps AS and a name");
    g_autoptr(json_t) image =
        builder_find_image(builder, words[0], call_flag(builder->call, "pull"), error);
    if (!image)
        return false;
    g_free(*ret_name);
    *ret_name = count == 3 ? g_ascii_strdown(words[2], -1) : NULL;
    g_free(builder->image);
    bool empty = g_str_equal(words[0], "scratch");
    builder->image = g_strdup(empty ? words[0] : text_or(image, "digest", ""));
    json_decref(builder->config);
    builder->config = reference_config(image);
    json_object_clear(builder->arguments);
    builder->own_command = false;
    builder->base = json_get_bool(image, "built_in") ? BASE_BUILT_IN : BASE_ORDINARY;
    if (empty) {
        /* A step of its own, so that the next has a parent. */
        builder->base = BASE_EMPTY;
        return builder_step(builder, "FROM scratch", "", NULL, NULL, error);
    }
    return fire_triggers(builder, outer, error);
}

/* How many instructions lead up to the end of the target stage. */
static bool count_steps(const GPtrArray *instructions, const char *target, unsigned *ret,
                        GError **error)
{
    bool found = false, begun = false;
    for (*ret = 0; *ret < instructions->len; ++*ret) {
        const Instruction *instruction = instructions->pdata[*ret];
        bool from = instruction_is(instruction, "FROM");
        if (!from && !begun && !instruction_is(instruction, "ARG"))
            return fail(error, "dockerfile.invalid", "Dockerfile line %u: %s comes before any FROM",
                        instruction->line, instruction->keyword);
        if (from && found)
            break;
        g_auto(GStrv) words = words_split(instruction->rest, instruction->escape);
        found |= from && target && g_strv_length(words) == 3 &&
                 g_ascii_strcasecmp(words[2], target) == 0;
        begun |= from;
    }
    if (!begun)
        return fail(error, "dockerfile.invalid", "the Dockerfile has no FROM");
    return found || !target ||
           fail(error, "dockerfile.invalid", "the Dockerfile has no stage named '%.80s'", target);
}

static bool run_steps(Builder *builder, const GPtrArray *instructions, GError **error)
{
    unsigned count, stages = 0;
    if (!count_steps(instructions, call_text(builder->call, "target"), &count, error))
        return false;
    g_autoptr(json_t) outer = json_object();
    for (const char *const *side = (const char *[]){ "BUILD", "TARGET", NULL }; *side; side++) {
        static const char *const facts[][2] = { { "PLATFORM", "linux/amd64" },
                                                { "OS", "linux" },
                                                { "ARCH", "amd64" } };
        for (size_t i = 0; i < G_N_ELEMENTS(facts); i++) {
            g_autofree char *key = g_strconcat(*side, facts[i][0], NULL);
            json_object_set_new(outer, key, json_string(facts[i][1]));
        }
    }
    g_autofree char *name = NULL;
    for (unsigned i = 0; i < count; i++) {
        const Instruction *instruction = instructions->pdata[i];
        bool from = instruction_is(instruction, "FROM");
        if (!builder_say(builder, error, "Step %u/%u : %s\n", i + 1, count, instruction->text))
            return false;
        if (!(from ? begin_stage(builder, instruction, outer, &name, error)
                   : perform(builder, instruction, outer, error))) {
            g_prefix_error(error, "Dockerfile line %u: ", instruction->line);
            return false;
        }
        stages += from;
        if (!stages) {
            json_object_update(outer, builder->arguments);
            continue;
        }
        bool last = i + 1 == count || instruction_is(instructions->pdata[i + 1], "FROM");
        g_autofree char *number = g_strdup_printf("%u", stages - 1);
        for (const char *const *key = (const char *[]){ number, name, NULL }; last && *key; key++)
            json_object_set_new(builder->stages, *key, json_string(builder->image));
        if (!builder_say(builder, error, " ---> %.12s\n", short_id(builder)))
            return false;
    }
    return true;
}

static GPtrArray *read_dockerfile(const Builder *builder, GError **error)
{
    const char *name = call_text(builder->call, "dockerfile");
    name = name ? name : "Dockerfile";
    const ContextEntry *entry = context_find(builder->context, name);
    if (!entry && g_str_equal(name, "Dockerfile"))
        entry = context_find(builder->context, "dockerfile");
    if (!entry)
        return fail_null(error, "dockerfile.invalid",
                         "the build has no file %.200s\nName one with -f.", name);
    TarEntry header;
    ContextFile file;
    if (!context_open(builder->context, entry, &header, &file, error))
        return NULL;
    g_autofree char *bytes = g_malloc(MIN(header.size, DOCKERFILE_MAX_SIZE) + 1);
    ssize_t size = context_file_read(&file, bytes, MIN(header.size, DOCKERFILE_MAX_SIZE), error);
    if (size < 0)
        return NULL;
    g_autofree char *text = file.left ? NULL : file_decode_text(reader_of(bytes, (size_t)size));
    return text ? dockerfile_parse(text, error)
                : fail_null(error, "dockerfile.invalid",
                            "%.200s is not text, or is over %zu KiB\nSave it as UTF-8.", name,
                            DOCKERFILE_MAX_SIZE >> 10);
}

static bool check_options(const Call *call, GError **error)
{
    static const char *const refused[] = {
        "remote",    "extrahosts", "memory",       "cpushares", "cpusetcpus", "cpusetmems",
        "cpuperiod", "cpuquota",   "shmsize",      "squash",    "ulimits",    "securityopt",
        "outputs",   "cachefrom",  "cgroupparent", NULL
    };
    const char *mode = call_text(call, "networkmode");
    if (g_strcmp0(call_text(call, "version"), "2") == 0)
        return fail_unsupported("a build with BuildKit", "Set DOCKER_BUILDKIT=0.", error);
    if (mode && !g_strv_contains((const char *[]){ "default", "bridge", "none", NULL }, mode))
        return fail_unsupported("--network in a build",
                                "Let steps out with --label " EGRESS_LABEL "=RULE,...", error);
    return call_refuse(call, refused, error) &&
           reference_check_platform(call_text(call, "platform"), error);
}

static bool finish(Builder *builder, json_t *labels, GError **error)
{
    Call *call = builder->call;
    json_object_del(labels, EGRESS_LABEL);
    if (json_object_size(labels)) {
        json_object_update(object_in(builder->config, "Labels"), labels);
        if (!builder_step(builder, "LABEL", "", NULL, NULL, error))
            return false;
    }
    if (!call_report(call, json_pack("{s{ss}}", "aux", "ID", builder->image), error) ||
        !builder_say(builder, error, "Successfully built %.12s\n", short_id(builder)))
        return false;
    g_auto(GStrv) tags = json_get_strings(call->query, "t");
    for (char **given = tags; *given; given++) {
        if (!**given)
            continue;
        g_autofree char *tag = reference_complete(*given);
        g_autoptr(json_t) tagged = call_native(call, "POST", IMAGE "/tag", builder->image,
                                               json_pack("{ss}", "tag", tag), error);
        if (!tagged || !builder_say(builder, error, "Successfully tagged %s\n", tag))
            return false;
    }
    return !call_flag(call, "q") ||
           call_report(call, json_pack("{so}", "stream", json_sprintf("%s\n", builder->image)),
                       error);
}

bool docker_build(Call *call, GError **error)
{
    g_auto(Builder) builder = { call, .stages = json_object(), .arguments = json_object() };
    g_autoptr(json_t) labels = check_options(call, error) ? call_json(call, "labels", error) : NULL;
    g_autofree char *home = paths_home();
    bool isolated = g_strcmp0(call_text(call, "networkmode"), "none") == 0;
    if (!labels || !(builder.given = call_json(call, "buildargs", error)) ||
        !(builder.network = egress_settings_for(labels, isolated, error)) ||
        !(builder.context = context_read(call_read_body, call, home, error)))
        return false;
    g_autoptr(GPtrArray) instructions = read_dockerfile(&builder, error);
    return instructions && run_steps(&builder, instructions, error) &&
           finish(&builder, labels, error);
}

/* The cache is images, which `docker image prune` removes. */
bool docker_build_prune(Call *call, GError **error)
{
    return call_answer(call, 200, json_pack("{s[] si}", "CachesDeleted", "SpaceReclaimed", 0),
                       error);
}
