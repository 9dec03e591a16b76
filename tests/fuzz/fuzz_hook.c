/* What a caller sends to the OpenShell hook: an HTTP/2 connection, or one method's message. */
#include <stdlib.h>

#include "base/file.h"
#include "hook/middleware.h"

#define SERVICE "/openshell.middleware.v1."

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char *folder;

static void remove_folder(void)
{
    path_remove(folder, NULL);
}

static Judge *make_judge(void)
{
    static const char rules[] =
        "version: 1\n"
        "tools: {put: {method: POST, host: a.test, path: /p}}\n"
        "rules: [{id: one, effect: allow, tool: put, when: {/n: {equals: 1}}}]";
    folder = g_dir_make_tmp("hookXXXXXX", NULL);
    atexit(remove_folder);
    return judge_new(rule_set_parse("rules", rules, NULL), rule_engine_open(NULL, NULL),
                     permits_new((const uint8_t[PERMIT_KEY_SIZE]){ 0 }),
                     audit_log_open(folder, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const paths[] = { SERVICE "SupervisorMiddleware/Describe",
                                         SERVICE "SupervisorMiddleware/ValidateConfig",
                                         SERVICE "SupervisorMiddleware/EvaluateHttpRequest",
                                         SERVICE "HttpResponsePreReturn/Evaluate" };
    static Middleware middleware;
    if (!middleware.judge)
        middleware.judge = make_judge();
    GrpcHandlers handlers = middleware_handlers(&middleware);
    g_autoptr(GByteArray) output = g_byte_array_new();

    Reader input = reader_of(data, size);
    uint8_t method;
    if (!reader_u8(&input, &method))
        return 0;
    if (method < G_N_ELEMENTS(paths)) {
        void *call = handlers.begin(&middleware, paths[method], NULL, NULL);
        handlers.answer(call, input, output, &(bool){ false }, NULL);
        handlers.end(call);
        return 0;
    }
    g_autoptr(GrpcConnection) connection = grpc_connection_new(&handlers);
    for (Reader part; input.left > 0 && reader_take(&input, MIN(input.left, method), &part);)
        if (!grpc_connection_feed(connection, part, output))
            break;
    return 0;
}
