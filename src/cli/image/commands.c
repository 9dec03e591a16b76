/* commands.c - `kosa8 image`. */
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/image/transfer.h"
#include "cli/print.h"
#include "cli/report.h"
#include "image/reference.h"

#define SHORT_DIGEST_LENGTH ((int)sizeof "sha256:0123456789ab" - 1)

static Table *new_image_table(void)
{
    return table_new("NAME", "DIGEST", "CREATED", "SIZE", "BUILT IN", NULL);
}

static void add_image_row(Table *table, const json_t *image)
{
    const char *digest = json_get_string(image, "digest");
    table_add(table, json_get_string(image, "name"));
    table_add_format(table, "%.*s", SHORT_DIGEST_LENGTH, digest ? digest : "");
    table_add_time(table, json_get_string(image, "created"));
    table_add_size(table, json_get_integer(image, "size", -1));
    table_add(table, json_get_bool(image, "built_in") ? "yes" : "no");
}

static bool run_ls(Invocation *call, GError **error)
{
    const Listing listing = { "images", "name", new_image_table, add_image_row };
    return report_listing(call, "/v1/images", 0, &listing, error);
}

static bool run_inspect(Invocation *call, GError **error)
{
    return report_inspection(call, "/v1/images/%s", error);
}

static json_t *remove_one(const char *name, const json_t *args, GError **error)
{
    g_autofree char *path = client_path("/v1/images/%s", name);
    return client_call("DELETE", path, args, error);
}

static bool run_rm(Invocation *call, GError **error)
{
    const Option flag = { "force", 'f', .help = "By its digest, remove it with all its names" };
    return report_each(call, remove_one, &flag, "force", error);
}

/* An image with no name goes by its digest. */
static bool report_image(const Invocation *call, const json_t *image)
{
    return report_result(call, image, json_get_string(image, "name") ? "name" : "digest");
}

static bool run_transfer(Invocation *call, GError **error)
{
    bool quiet = false, pulls = g_str_equal(call->command->name, "pull");
    const char *platform = NULL;
    const Option options[] = {
        { "quiet", 'q', OPTION_FLAG, &quiet, NULL, "Show no progress" },
        { pulls ? "platform" : NULL, 0, OPTION_TEXT, &platform, "PLATFORM",
          "Only linux/amd64 can run" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    g_autoptr(json_t) image =
        transfer_image(call->command->name, call->args[0], platform, quiet, error);
    return report_image(call, image);
}

static bool run_tag(Invocation *call, GError **error)
{
    g_autoptr(json_t) args = json_object();
    if (!command_parse(call, NULL, 2, 2, error) ||
        !args_set_text(args, "tag", call->args[1], error))
        return false;
    g_autofree char *path = client_path("/v1/images/%s/tag", call->args[0]);
    g_autoptr(json_t) image = client_call("POST", path, args, error);
    return report_image(call, image);
}

static bool run_commit(Invocation *call, GError **error)
{
    const char *message = NULL, *author = NULL;
    const Option options[] = {
        { "message", 'm', OPTION_TEXT, &message, "TEXT", "A comment for the image's history" },
        { "author", 'a', OPTION_TEXT, &author, "NAME", "Its author" },
        { 0 },
    };
    g_autoptr(json_t) args = json_object();
    if (!command_parse(call, options, 1, 2, error) ||
        !args_set_text(args, "tag", call->args[1], error) ||
        !args_set_text(args, "comment", message, error) ||
        !args_set_text(args, "author", author, error))
        return false;
    g_autoptr(json_t) image = client_call_sandbox("POST", call->args[0], "/image", args, error);
    return report_image(call, image);
}

static bool run_load(Invocation *call, GError **error)
{
    const char *tag = NULL;
    const Option options[] = {
        { "tag", 't', OPTION_TEXT, &tag, "REF", "Its name here (default: those in the file)" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    bool piped = g_str_equal(call->args[0], "-");
    auto_fd file = piped ? -1 : open(call->args[0], O_RDONLY | O_CLOEXEC);
    if (!piped && file < 0)
        return fail_errno(error, "cannot read %s", call->args[0]);
    /* With its tag spelt out, a name such as "7" is not taken for a number in the query. */
    g_autofree char *name = tag ? reference_read_tag(tag, error) : NULL;
    if (tag && !name)
        return false;
    g_autofree char *path = client_path(name ? "/v1/images/load?tag=%s" : "/v1/images/load", name);
    g_autoptr(json_t) result = client_send_file("POST", path, piped ? STDIN_FILENO : file, error);
    if (!result || call->json)
        return report_result(call, result, "images");
    const json_t *images = json_object_get(result, "images");
    for (size_t i = 0; i < json_array_size(images); i++)
        report_image(call, json_array_get(images, i));
    return true;
}

static bool run_save(Invocation *call, GError **error)
{
    const char *output = NULL;
    const Option options[] = {
        { "output", 'o', OPTION_TEXT, &output, "FILE",
          "Where to write (default: standard output)" },
        { 0 },
    };
    if (!command_parse(call, options, 1, ANY_NUMBER, error))
        return false;
    g_autoptr(json_t) args = json_pack("{so}", "images", json_from_strings(call->args));
    return report_download(call, "POST", "/v1/images/save", args, output, error);
}

static const Command *const subcommands[] = {
    &(const Command){ "pull", "Fetch an image from its registry", "[OPTIONS] REF",
                      "kosa8 image pull registry.example.test/team/app:1.2", run_transfer,
                      .reports = true },
    &(const Command){ "push", "Send an image to the registry that its name says", "[OPTIONS] REF",
                      "kosa8 image push registry.example.test/team/app:1.2", run_transfer,
                      .reports = true, .gated = true },
    &(const Command){ "load", "Add the images of an OCI or `docker save` archive",
                      "[OPTIONS] FILE|-", "docker save app | kosa8 image load -", run_load,
                      .reports = true },
    &(const Command){ "save", "Write images as one archive, which Docker reads too",
                      "[OPTIONS] IMAGE...", "kosa8 image save app -o app.tar", run_save },
    &(const Command){ "commit", "Make an image of a sandbox's image and its changes",
                      "[OPTIONS] SANDBOX [REF]", "kosa8 image commit work app:ready", run_commit,
                      .reports = true },
    &(const Command){ "tag", "Give an image another name", "[OPTIONS] IMAGE REF",
                      "kosa8 image tag app registry.example.test/team/app:1.2", run_tag,
                      .reports = true },
    &(const Command){ "ls", "List the images", "[OPTIONS]", "kosa8 image ls", run_ls,
                      .reports = true },
    &(const Command){ "inspect", "Show an image's names, layers and config", "[OPTIONS] IMAGE",
                      "kosa8 image inspect app", run_inspect, .reports = true },
    &(const Command){ "rm", "Remove names, and each image with its last one", "[OPTIONS] IMAGE...",
                      "kosa8 image rm app:1.2", run_rm, .reports = true, .gated = true },
    NULL,
};

const Command image_command = {
    .name = "image",
    .summary = "Pull, load, make and remove images",
    .subcommands = subcommands,
};
