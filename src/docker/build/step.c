/* One step of a build: its cache, its sandbox, and RUN. */
#include "crypto/digest.h"
#include "crypto/random.h"
#include "docker/build/builder.h"
#include "docker/build/config.h"
#include "docker/container/container.h"
#include "docker/image/reference.h"
#include "docker/values.h"
#include "http/api.h"

/* A step's sandbox that the daemon's death leaves behind goes after this long. */
#define STEP_TTL_MS (24 * 3600 * 1000)

static bool show(Builder *builder, Reader text, GError **error)
{
    g_autofree char *valid = g_utf8_make_valid((const char *)text.at, (gssize)text.left);
    return call_flag(builder->call, "q") ||
           call_report(builder->call, json_pack("{ss}", "stream", valid), error);
}

bool builder_say(Builder *builder, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return show(builder, reader_of(text, strlen(text)), error);
}

json_t *builder_variables(const Builder *builder)
{
    json_t *variables = json_copy(builder->arguments);
    variables_apply(variables, json_object_get(builder->config, "Env"));
    return variables;
}

bool builder_in_sandbox(Builder *builder, const char *image, StepWork *work, void *data,
                        GError **error)
{
    /* A policy can approve the removal of these in advance, by their names. */
    g_autofree char *suffix = random_hex(4), *name = g_strconcat("docker-build-", suffix, NULL);
    json_t *args = json_pack("{ss ss sO sb si}", "name", name, "image", image, "network",
                             builder->network, "temporary", true, "ttl_ms", STEP_TTL_MS);
    g_autoptr(json_t) sandbox =
        call_native(builder->call, "POST", "/v1/sandboxes", NULL, args, error);
    if (!sandbox)
        return false;
    bool done = work(builder, name, data, error);
    g_autoptr(json_t) removed =
        call_native(builder->call, "DELETE", "/v1/sandboxes/%s", name,
                    json_pack("{sb sb}", "force", true, "clean_up", true), done ? error : NULL);
    return done && removed;
}

/* Only an image made here has a parent, so none that was pulled or loaded can pass for a step,
 * unless it has no files at all. A built-in image is not its own child's parent: a copy is. */
static bool may_be_step(const Builder *builder, const json_t *row)
{
    const char *parent = json_get_string(row, "parent");
    if (builder->base == BASE_EMPTY)
        return json_get_integer(row, "size", -1) == 0;
    return parent && (builder->base == BASE_BUILT_IN || g_str_equal(parent, builder->image));
}

/* The cache is the images themselves: each says in its history by which key it was made. */
static json_t *find_cached(const Builder *builder, const char *key)
{
    g_autoptr(json_t) rows = call_native_list(builder->call, "/v1/images", "images", NULL);
    json_t *newest = NULL;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        g_autoptr(json_t) image =
            may_be_step(builder, row)
                ? reference_find(builder->call, text_or(row, "digest", ""), NULL)
                : NULL;
        const json_t *history = json_object_get(json_object_get(image, "config"), "history");
        if (g_str_equal(
                text_or(json_array_get(history, json_array_size(history) - 1), "comment", ""),
                key) &&
            time_in(image, "created") >= time_in(newest, "created")) {
            json_decref(newest);
            newest = g_steal_pointer(&image);
        }
    }
    return newest;
}

typedef struct {
    StepWork *work;
    void *data;
    json_t *args, *image;
} Layering;

static bool make_layer(Builder *builder, const char *sandbox, void *data, GError **error)
{
    Layering *layering = data;
    if (builder_say(builder, error, " ---> Running in %s\n", sandbox) &&
        layering->work(builder, sandbox, layering->data, error))
        layering->image = call_native(builder->call, "POST", "/v1/sandboxes/%s/image", sandbox,
                                      json_incref(layering->args), error);
    return layering->image != NULL;
}

bool builder_step(Builder *builder, const char *text, const char *inputs, StepWork *work,
                  void *data, GError **error)
{
    g_autoptr(json_t) causes = json_pack("[sssO]", builder->image, text, inputs, builder->config);
    g_autofree char *canonical = json_canonical(causes),
                    *digest = digest_hex_of(canonical, strlen(canonical));
    g_autofree char *key = g_strconcat("build step ", digest, NULL);
    g_autoptr(json_t) args =
        json_pack("{sO ss ss}", "config", builder->config, "created_by", text, "comment", key);
    g_autoptr(json_t) image =
        call_flag(builder->call, "nocache") ? NULL : find_cached(builder, key);
    bool done;
    if (image) {
        done = builder_say(builder, error, " ---> Using cache\n");
    } else if (work) {
        Layering layering = { work, data, args };
        done = builder_in_sandbox(builder, builder->image, make_layer, &layering, error);
        image = layering.image;
    } else {
        image = call_native(builder->call, "POST", IMAGE "/derive", builder->image,
                            json_incref(args), error);
        done = image != NULL;
    }
    if (done) {
        builder->base = BASE_ORDINARY;
        g_free(builder->image);
        builder->image = g_strdup(text_or(image, "digest", ""));
    }
    return done;
}

static bool run_command(Builder *builder, const char *sandbox, void *args, GError **error)
{
    g_autoptr(Link) link =
        link_open(builder->call, "POST", sandbox, "/exec", json_incref(args), error);
    if (!link)
        return false;
    for (ClientFrame frame; link_next(link, &frame);)
        if (!show(builder, frame.payload, error))
            return false;
    if (!link->exit)
        return fail(error, "http.io", "the build was cancelled");
    g_autoptr(json_t) denied = container_denials(builder->call, sandbox);
    g_autofree char *denials = describe_denials(denied);
    if (*denials && !builder_say(builder, error, "%s", denials))
        return false;
    if (json_object_get(link->exit, "error"))
        return api_error_from_json(link->exit, error);
    g_auto(GStrv) argv = json_get_strings(args, "argv");
    g_autofree char *command = g_strjoinv(" ", argv);
    int64_t status = json_get_integer(link->exit, "status", -1);
    return status == 0 ||
           fail(error, "build.failed", "the command '%.300s' returned a non-zero code: %d", command,
                (int)status);
}

bool builder_run(Builder *builder, const Instruction *instruction, GError **error)
{
    g_autoptr(json_t) args =
        json_pack("{so so ss ss}", "argv", config_command(builder->config, instruction), "env",
                  builder_variables(builder), "user", text_or(builder->config, "User", "0"),
                  "workdir", text_or(builder->config, "WorkingDir", "/"));
    g_autofree char *inputs = json_canonical(args);
    return instruction_check_flags(instruction, "", error) &&
           builder_step(builder, instruction->text, inputs, run_command, args, error);
}
