/* detonate.c - runs one file in a sandbox whose network is fake, and reports what it did. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "channel/wire/tree.h"
#include "cli/approval.h"
#include "cli/census.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/egress.h"
#include "cli/print.h"
#include "cli/provisional.h"
#include "cli/session.h"
#include "cli/table.h"
#include "crypto/digest.h"

#define SAMPLE_FOLDER "/tmp"
#define DEFAULT_TIMEOUT_MS 30000
#define SETTLE_MS 1000                 /* for what the sample left running */
#define SPARE_LIFETIME_MS (600 * 1000) /* after which the sandbox goes, even if we were killed */
#define MAX_OUTPUT_SIZE 65536

typedef struct {
    const char *file, *image, *user, *pcap;
    const char *const *arguments;
    int64_t timeout_ms;
    bool keep;
    int fd;
    struct stat info;
    const char *sandbox;
    const char *guest_path;
    json_t *report;
} Detonation;

typedef struct {
    Session *session;
    GError **error;
} Upload;

static bool send_to_guest(void *context, const void *bytes, size_t size)
{
    const Upload *upload = context;
    return session_write(upload->session, bytes, size, upload->error);
}

static bool upload_sample(const Detonation *d, GError **error)
{
    g_autoptr(json_t) args = json_pack("{s[ss]}", "args", d->guest_path, "sample");
    g_autoptr(Session) session = session_open(d->sandbox, "/files/write", args, error);
    if (!session)
        return false;
    g_autofree TreeOut *out = g_new0(TreeOut, 1);
    Upload upload = { session, error };
    TreeEntry entry = { .kind = TREE_FILE,
                        .mode = 0755,
                        .time = g_get_real_time() * 1000,
                        .size = (uint64_t)d->info.st_size,
                        .path = "" };
    tree_out_begin(out, send_to_guest, &upload);
    if (!tree_out_file(out, &entry, d->fd) || !tree_out_end(out))
        return *error ? false : fail_errno(error, "cannot read %s", d->file);
    return session_close_input(session, error) && session_succeed(session, error);
}

/* Keeps the start of its output, and lets the rest go. */
static bool run_sample(const Detonation *d, GError **error)
{
    json_t *argv = json_from_strings(d->arguments);
    json_array_insert_new(argv, 0, json_string(d->guest_path));
    g_autoptr(json_t) args = json_pack("{so ss* ss sI}", "argv", argv, "user", d->user, "workdir",
                                       SAMPLE_FOLDER, "timeout_ms", (json_int_t)d->timeout_ms);
    g_autoptr(Session) session = session_open(d->sandbox, "/exec", args, error);
    if (!session)
        return false;
    g_autoptr(GString) output = g_string_new(NULL);
    char chunk[16384];
    ssize_t size;
    while ((size = session_read(session, chunk, sizeof chunk, error)) > 0)
        g_string_append_len(output, chunk, MIN(size, (ssize_t)(MAX_OUTPUT_SIZE - output->len)));
    int status;
    if (size < 0 || !session_finish(session, &status, error))
        return false;

    g_autofree char *out = text_escape_lines(output->str, (gssize)output->len);
    g_autofree char *err = text_escape_lines(session_errors(session), -1);
    json_object_set_new(d->report, "status", json_integer(status));
    json_object_set_new(d->report, "stdout", json_string(out));
    json_object_set_new(d->report, "stderr", json_string(err));
    return true;
}

/* A sample may wreck its guest. What the host saw of it is still worth reporting. */
static void note_problem(const Detonation *d, const GError *problem)
{
    g_autofree char *cause = error_cause(problem);
    json_array_append_new(json_object_get(d->report, "problems"), json_string(cause));
}

static bool add_file_changes(const Detonation *d, GBytes *before, GError **error)
{
    g_autoptr(GBytes) after = census_take(d->sandbox, error);
    g_autoptr(json_t) changes = after ? census_compare(before, after, error) : NULL;
    if (!changes)
        return false;
    json_object_set(d->report, "files", json_object_get(changes, "files"));
    json_object_set(d->report, "files_omitted", json_object_get(changes, "omitted"));
    return true;
}

static int create_pcap(const Detonation *d, GError **error)
{
    int fd = open(d->pcap, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST)
        fail(error, "capture.exists",
             "%s exists already\nRemove it, or name another file with --pcap.", d->pcap);
    else if (fd < 0)
        fail_errno(error, "cannot create %s\nName another file with --pcap.", d->pcap);
    return fd;
}

/* Finds out before the run, and leaves nothing behind should that be interrupted. */
static bool check_pcap(const Detonation *d, GError **error)
{
    auto_fd fd = create_pcap(d, error);
    return fd >= 0 && (unlink(d->pcap) == 0 || fail_errno(error, "cannot remove %s", d->pcap));
}

static bool save_pcap(const Detonation *d, GError **error)
{
    auto_fd fd = create_pcap(d, error);
    if (fd < 0)
        return false;
    g_autofree char *path = client_path("/v1/sandboxes/%s/capture", d->sandbox);
    if (client_fetch_file(path, NULL, fd, error))
        return true;
    unlink(d->pcap);
    return false;
}

static bool add_traffic(const Detonation *d, GError **error)
{
    g_autoptr(json_t) egress = client_call_sandbox("GET", d->sandbox, "/egress", NULL, error);
    if (!egress)
        return false;
    json_object_set(d->report, "requests", json_object_get(egress, "requests"));
    json_object_set(d->report, "denied", json_object_get(egress, "denied"));
    json_object_set(d->report, "requests_omitted", json_object_get(egress, "overflow"));
    return save_pcap(d, error);
}

static bool observe(const Detonation *d, GError **error)
{
    g_autoptr(json_t) capture = client_call_sandbox("POST", d->sandbox, "/capture", NULL, error);
    if (!capture || !upload_sample(d, error))
        return false;
    g_autoptr(GBytes) before = census_take(d->sandbox, error);
    if (!before)
        return false;

    g_autoptr(GError) run_problem = NULL, files_problem = NULL;
    if (!run_sample(d, &run_problem))
        note_problem(d, run_problem);
    g_usleep((gulong)SETTLE_MS * 1000);
    if (!add_file_changes(d, before, &files_problem))
        note_problem(d, files_problem);
    return add_traffic(d, error);
}

static bool detonate(Detonation *d, GError **error)
{
    g_autoptr(json_t) request =
        json_pack("{ss* s{ss}}", "image", d->image, "network", "egress", "fakenet");
    if (!d->keep)
        json_object_update_new(request, json_pack("{sI sb}", "ttl_ms",
                                                  (json_int_t)d->timeout_ms + SPARE_LIFETIME_MS,
                                                  "temporary", true));
    approval_state_purpose(request, json_pack("{sO ss* so}", "sha256",
                                              json_object_get(d->report, "sha256"), "user", d->user,
                                              "arguments", json_from_strings(d->arguments)));
    g_autoptr(json_t) sandbox = provisional_make("/v1/sandboxes", request, error);
    if (sandbox) {
        d->sandbox = json_get_string(sandbox, "name");
        json_object_set(d->report, "sandbox", json_object_get(sandbox, "name"));
    }
    bool observed = sandbox && observe(d, error);
    if (observed && d->keep)
        provisional_keep(d->sandbox);
    provisional_discard();
    return observed;
}

static void print_requests(const json_t *report)
{
    g_autoptr(Table) table = table_new("PROTOCOL", "REQUEST", "DATA", NULL);
    static const char *const lists[] = { "requests", "denied" };
    size_t i;
    const json_t *entry;
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++) {
        json_array_foreach (json_object_get(report, lists[list]), i, entry) {
            g_autofree char *target = egress_entry_target(entry);
            table_add(table, json_get_string(entry, "protocol"));
            table_add(table, target);
            table_add(table, list ? "(not carried)" : json_get_string(entry, "data"));
        }
    }
    print_line("%s", "");
    table_print(table);
}

static void print_files(const json_t *report)
{
    g_autoptr(Table) table = table_new("CHANGE", "TYPE", "SIZE", "PATH", NULL);
    size_t i;
    const json_t *entry;
    json_array_foreach (json_object_get(report, "files"), i, entry) {
        table_add(table, json_get_string(entry, "change"));
        table_add(table, json_get_string(entry, "type"));
        table_add_size(table, json_get_integer(entry, "size", 0));
        table_add(table, json_get_string(entry, "path"));
    }
    print_line("%s", "");
    table_print(table);
}

/* Each line is marked, so that a sample cannot pass its output off as our report. */
static void print_output(const json_t *report, const char *key)
{
    const char *text = json_get_string(report, key);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    for (char **line = lines; *line && (**line || line[1]); line++)
        print_line("%s| %s", key, *line);
}

static void print_report(const Detonation *d)
{
    const json_t *report = d->report;
    int64_t status = json_get_integer(report, "status", -1);
    print_line("%s (SHA-256 %s)", d->file, json_get_string(report, "sha256"));
    if (status >= 0)
        print_line("Exit status %d%s", (int)status, status == EXIT_TIMED_OUT ? ": timed out" : "");
    print_output(report, "stdout");
    print_output(report, "stderr");
    print_requests(report);
    print_files(report);
    print_line("%s", "");
    int64_t omitted = json_get_integer(report, "files_omitted", 0) +
                      json_get_integer(report, "requests_omitted", 0);
    if (omitted)
        print_line("%" G_GINT64_FORMAT " more did not fit in these lists.", omitted);
    g_auto(GStrv) problems = json_get_strings(report, "problems");
    for (char **problem = problems; *problem; problem++)
        print_line("This report is incomplete: %s", *problem);
    print_line("Packets are in %s", d->pcap);
    if (d->keep)
        print_line("The sandbox is %s", json_get_string(report, "sandbox"));
}

static json_t *begin_report(const Detonation *d, GError **error)
{
    if (!S_ISREG(d->info.st_mode))
        return fail_null(error, "sample.invalid",
                         "%s is not a regular file\nName a program or a script.", d->file);
    g_autofree char *digest = digest_hex_of_file(d->fd);
    if (!digest)
        return fail_errno_null(error, "cannot read %s", d->file);
    g_autofree char *file = g_utf8_make_valid(d->file, -1);
    g_autofree char *pcap = g_utf8_make_valid(d->pcap, -1);
    return json_pack("{ss ss ss s[] s[] s[] s[]}", "file", file, "sha256", digest, "pcap", pcap,
                     "requests", "denied", "files", "problems");
}

static bool run_detonate(Invocation *call, GError **error)
{
    Detonation d = { .timeout_ms = DEFAULT_TIMEOUT_MS };
    const Option options[] = {
        { "timeout", 0, OPTION_DURATION, &d.timeout_ms, "TIME", "How long it may run (30s)" },
        { "image", 0, OPTION_TEXT, &d.image, "IMAGE", "The image to run it in (base)" },
        { "user", 'u', OPTION_TEXT, &d.user, "USER", "Run it as this user, such as root" },
        { "pcap", 0, OPTION_TEXT, &d.pcap, "FILE", "Where its packets go (./NAME.pcap)" },
        { "keep", 0, OPTION_FLAG, &d.keep, NULL, "Leave the sandbox running afterwards" },
        { 0 },
    };
    if (!command_parse(call, options, 1, ANY_NUMBER, error))
        return false;
    d.file = call->args[0];
    d.arguments = call->args + 1;
    auto_fd fd = d.fd = open(d.file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &d.info) < 0)
        return fail_errno(error, "cannot read %s", d.file);

    g_autofree char *raw_name = g_path_get_basename(d.file);
    g_autofree char *name = g_utf8_make_valid(raw_name, -1);
    g_autofree char *guest_path = g_build_filename(SAMPLE_FOLDER, name, NULL);
    g_autofree char *default_pcap = g_strconcat(name, ".pcap", NULL);
    d.guest_path = guest_path;
    d.pcap = d.pcap ? d.pcap : default_pcap;
    g_autoptr(json_t) report = d.report = begin_report(&d, error);
    if (!report || !check_pcap(&d, error) || !detonate(&d, error))
        return false;
    if (call->json)
        print_json(report);
    else
        print_report(&d);
    return true;
}

const Command detonate_command = {
    .name = "detonate",
    .summary = "Run a file on a fake internet, and report its requests and file changes",
    .usage = "[OPTIONS] FILE [-- ARGUMENT...]",
    .example = "kosa8 detonate install.sh\n"
               "kosa8 detonate --timeout 2m -u root --json suspect.bin",
    .run = run_detonate,
    .gated = true,
    .reports = true,
};
