/* No request gets a secret for a path outside its route, however a server decodes that path. */
#include "broker/judge.h"
#include "egress/path.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const char settings_text[] =
    "{\"version\":1,\"egress\":\"deny\",\"placeholders\":{\"K\":\"kosa8-"
    "00000000000000000000000000\"},"
    "\"routes\":[{\"name\":\"m\",\"upstream\":\"https://a.example.test/in\",\"secret\":\"K\","
    "\"intercept\":true,\"paths\":[\"/a/*\",\"/b/**\"]}]}";

static void check(RouteVerdict verdict)
{
    if (verdict.refusal == REFUSAL_NONE) {
        g_autofree char *path = g_strndup(verdict.target, strcspn(verdict.target, "?"));
        g_autofree char *decoded = egress_path_decode_fully(path);
        g_auto(GStrv) segments = g_strsplit_set(decoded, "/\\", -1);
        if (!(egress_path_beneath(path, "/in/a") || egress_path_beneath(path, "/in/b")) ||
            g_strv_contains((const char *const *)segments, ".."))
            g_error("a path left its route");
    }
    route_verdict_clear(&verdict);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static EgressSettings *settings;
    if (!settings) {
        g_autoptr(json_t) json = json_parse(settings_text, strlen(settings_text), NULL);
        settings = egress_settings_parse(json, NULL);
    }
    g_autoptr(HttpHead) head = http_parse_request(reader_of(bytes, size), NULL);
    if (head) {
        check(judge_pinhole(settings, head));
        check(judge_intercepted(settings, &settings->routes->place, head));
    }
    return 0;
}
