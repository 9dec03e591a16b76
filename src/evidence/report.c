#include "evidence/report.h"

#include "evidence/report/sections.h"

#define EVENT_HEADINGS "Entry|Time (UTC)|Who|Action|On|Outcome|Details"

static const char style[] =
    "body{font:15px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:76rem;"
    "margin:2rem auto;padding:0 1.5rem;overflow-wrap:anywhere}"
    "h1{margin:0;font-size:1.8rem}h2{margin:2.4rem 0 .2rem;font-size:1.25rem}"
    "h2+p,.none,small{color:#556070}h2+p{margin:0 0 .8rem}a{color:#1656b8}"
    "small{display:block;font-size:.85em}time,.number,th{white-space:nowrap}"
    "table{border-collapse:collapse;width:100%;font-size:.92rem}"
    "th,td{text-align:left;vertical-align:top;padding:.4rem .6rem;border-bottom:1px solid #dde2e8}"
    "th{background:#f3f5f8}td{min-width:6rem}td.number{min-width:0;color:#556070}"
    "tr{break-inside:avoid}tr:target{background:#fff8dc}.details{width:34%;font-size:.85rem}"
    ".badge{display:inline-block;padding:0 .5rem;border-radius:.7rem;background:#e8ecf1;"
    "font-size:.85rem}"
    ".good{background:#dff3e4;color:#12562a}.warn{background:#fdf0cf;color:#6b4a00}"
    ".bad{background:#fde1df;color:#8f1d15}"
    ".verdict{padding:.8rem 1.1rem;border-radius:.4rem;margin:.8rem 0}"
    ".verdict b{display:block;font-size:1.15rem}"
    "nav{display:flex;flex-wrap:wrap;gap:.8rem}nav a{flex:1 0 8rem;padding:.6rem 1rem;"
    "border:1px solid #dde2e8;border-radius:.4rem;text-decoration:none}"
    "nav b{display:block;font-size:1.5rem;color:#1c2430}"
    ".tree{list-style:none;margin:0;padding:0}.tree li{padding:.2rem 0}"
    ".tree .tree{margin-left:.5rem;border-left:2px solid #c5ccd6}"
    ".tree .tree>li:before{content:'';display:inline-block;width:1rem;margin-right:.4rem;"
    "vertical-align:middle;border-top:2px solid #c5ccd6}.tree .tree .tree{margin-left:1.9rem}"
    "dl{display:grid;grid-template-columns:13rem 1fr;gap:.3rem 1rem}dt{color:#556070}dd{margin:0}"
    "code{font-size:.85rem}.people{min-width:13rem}.action{min-width:11rem}";

static void add_heading(GString *page, const Evidence *evidence, const Timeline *timeline)
{
    const json_t *manifest = evidence->manifest, *scope = json_object_get(manifest, "scope");
    const char *sandbox = json_get_string(scope, "sandbox");
    g_autoptr(GString) sheet = g_string_new(style);
    html_add(page,
             "<!doctype html>\n<html lang=en><meta charset=utf-8>"
             "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
             "style-src 'unsafe-inline'\"><meta name=viewport content='width=device-width'>\n"
             "<title>kosa8 evidence report</title><style>%h</style>\n<h1>Evidence report</h1>\n",
             sheet);
    html_add(page, sandbox ? "<p>Sandbox <b><bdi>%s</bdi></b> and its clones" : "<p>All activity",
             sandbox);
    html_add(page,
             " on <b><bdi>%s</bdi></b>, from %t to %t UTC.<br>Exported %t by <bdi>%s</bdi>.</p>\n",
             json_get_string(evidence->host, "name"), timeline->began, timeline->ended,
             json_get_string(manifest, "created"), json_get_string(manifest, "exporter"));
}

static void add_verdict(GString *page, const Evidence *evidence)
{
    html_add(page, evidence->trust.trusted
                       ? "<div class='verdict good'><b>Verified</b>The package is whole and "
                         "unchanged, and comes from the key that was given as trusted.</div>\n"
                       : "<div class='verdict warn'><b>Consistent, but its origin was not "
                         "checked</b>Make this report again with <code>--trust KEY.pub</code>, "
                         "using a key that you got separately.</div>\n");
    if (!evidence->trust.against)
        html_add(page, "<p class=none>No earlier checkpoint was given, so this does not show that "
                       "the host left its own log unchanged before the export.</p>\n");
    for (size_t i = 0; i < json_array_size(evidence->notes); i++)
        html_add(page, "<div class='verdict warn'>%s</div>\n",
                 json_string_value(json_array_get(evidence->notes, i)));
}

static void add_step_asked(GString *rows, const json_t *step, const json_t *spending)
{
    const json_t *effects = json_object_get(step, "effects");
    for (size_t i = 0; i < json_array_size(effects); i++)
        html_add(rows, "<div><bdi>%s</bdi></div>",
                 json_get_string(json_array_get(effects, i), "text"));
    if (spending)
        html_add(rows, "<small>Used %t, in entry %n</small>", json_get_string(spending, "time"),
                 json_get_integer(spending, "seq", 0));
    else
        html_add(rows, "<small>Not used in these entries</small>");
}

static void add_approval(GString *rows, const json_t *approval)
{
    const json_t *request = json_object_get(approval, "request");
    int64_t number = json_get_integer(approval, "seq", 0);
    html_add(rows, "<tr id='approval-%n'><td class=number>%n<td>%t<td>", number, number,
             json_get_string(approval, "time"));
    const json_t *steps = json_object_get(request, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        g_autofree char *key = g_strdup_printf("%zu", i);
        add_step_asked(rows, json_array_get(steps, i),
                       json_object_get(json_object_get(approval, "spent"), key));
    }
    html_add(rows, "<td class=people>%s<small><bdi>%s</bdi></small><td class=people>",
             json_get_string(approval, "requester"), json_get_string(request, "reason"));
    const json_t *approvers = json_object_get(approval, "approvers");
    for (size_t i = 0; i < json_array_size(approvers); i++)
        html_add(rows, "<div><b>%s</b></div>", json_string_value(json_array_get(approvers, i)));
    html_add(rows, "<small>The policy needed %n</small>\n",
             json_get_integer(approval, "needed", 0));
}

static void add_shortfall(GString *page, int64_t count)
{
    if (count > REPORT_MAX_ROWS)
        html_add(page,
                 "<p class='verdict warn'>Only the first %n of %n are shown. The package's "
                 "audit.jsonl has them all.</p>\n",
                 (int64_t)REPORT_MAX_ROWS, count);
}

static void add_approvals(GString *page, const Evidence *evidence)
{
    g_autoptr(GString) rows = g_string_new(NULL);
    const char *id;
    json_t *approval;
    int64_t count = 0;
    json_object_foreach (evidence->approvals, id, approval)
        if (count++ < REPORT_MAX_ROWS)
            add_approval(rows, approval);
    html_add(page, "<h2 id=approvals>Who approved what</h2><p>Each person signed the exact "
                   "request with their own key. A requester never counts as an approver.</p>\n");
    html_add_table(page, "Entry|Time (UTC)|What|Requested by, and why|Approved by", rows,
                   "Nothing was approved.");
    add_shortfall(page, count);
}

static void add_seals(GString *page, const Evidence *evidence)
{
    g_autoptr(GString) rows = g_string_new(NULL);
    for (size_t i = 0; i < MIN(json_array_size(evidence->seals), REPORT_MAX_ROWS); i++) {
        const json_t *seal = json_array_get(evidence->seals, i);
        const json_t *statement = json_object_get(seal, "statement");
        html_add(rows,
                 "<tr><td class=number>%n<td>%t<td><bdi>%s</bdi><td><bdi>%s</bdi>"
                 "<small><bdi>%s</bdi></small><td>%s<td><code>%s</code>\n",
                 json_get_integer(seal, "seq", 0), json_get_string(seal, "time"),
                 json_get_string(statement, "sandbox"), json_get_string(statement, "name"),
                 json_get_string(statement, "label"),
                 json_get_bool(statement, "encrypted") ? "yes" : "no",
                 json_get_string(statement, "record"));
    }
    html_add(page, "<h2 id=seals>Seals</h2><p>Saved machines whose memory and disks the host "
                   "signed. It refuses to restore one that has changed.</p>\n");
    html_add_table(page, "Entry|Time (UTC)|Sandbox|Saved as|Encrypted|SHA-256 of its record", rows,
                   "Nothing was sealed.");
    add_shortfall(page, (int64_t)json_array_size(evidence->seals));
}

static void add_policy(GString *page, const Policy *policy)
{
    static const char *const keys[] = { "require_sandbox",     "require_kvm",        "require_fips",
                                        "require_signed_kits", "require_encryption", "evidence" };
    if (!policy) {
        html_add(page, "<dt>Policy<dd>None was installed, so nothing needed approval.");
        return;
    }
    g_autoptr(json_t) approvers = json_array(), required = json_object();
    for (unsigned i = 0; i < policy->people->len; i++) {
        const Person *person = g_ptr_array_index(policy->people, i);
        if (person->approver)
            json_array_append_new(approvers, json_string(person->email));
    }
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        json_object_set(required, keys[i], json_object_get(policy->json, keys[i]));
    g_autofree char *names = html_words_of(approvers), *requirements = html_words_of(required);
    html_add(page,
             "<dt>Policy<dd>Serial %n, <code>%s</code><dt>Its trust root<dd><code>%s</code>"
             "<dt>Approvers<dd>%s<dt>Approvers needed<dd>%n for what is destructive, and %n for "
             "what widens a sandbox's reach<dt>Other requirements<dd>%s",
             policy->serial, policy->digest, key_id(policy->root), *names ? names : "None",
             policy->approvals.destructive, policy->approvals.escalating,
             *requirements ? requirements : "None");
}

static void add_licence(GString *page, const json_t *licence)
{
    const char *site = json_get_string(licence, "site");
    html_add(page, "<dt>Site licence<dd><bdi>%s</bdi>", json_get_string(licence, "summary"));
    if (site)
        html_add(page, "<small>For the site <bdi>%s</bdi></small>", site);
    if (json_get_string(licence, "issuer"))
        html_add(page,
                 "<small>The host chose to trust that key. Compare it with the issuer's.</small>");
}

static const char *isolation_of(const json_t *host)
{
    const char *accelerator = json_get_string(host, "accelerator");
    if (!accelerator)
        return "No machine had run since the daemon started";
    return g_str_equal(accelerator, "kvm")
               ? "Hardware virtualisation (KVM)"
               : "Emulation, which QEMU does not support as a security boundary";
}

static void add_host(GString *page, const Evidence *evidence)
{
    const json_t *host = evidence->host;
    html_add(
        page,
        "<h2 id=host>The host</h2><p>As it described itself at the export.</p>\n<dl>"
        "<dt>kosa8<dd>%s<dt>Isolation<dd>%s<dt>Cryptography<dd>%s, %s"
        "<dt>Sandboxes<dd>%n, of which %n encrypted"
        "<dt>Snapshots<dd>%n, of which %n encrypted and %n sealed",
        json_get_string(host, "version"), isolation_of(host), json_get_string(host, "openssl"),
        json_get_bool(host, "fips") ? "in FIPS mode" : "not in FIPS mode",
        json_get_integer(host, "sandboxes", 0), json_get_integer(host, "encrypted_sandboxes", 0),
        json_get_integer(host, "snapshots", 0), json_get_integer(host, "encrypted_snapshots", 0),
        json_get_integer(host, "sealed_snapshots", 0));
    add_policy(page, evidence_policy(evidence, json_get_string(evidence->manifest, "policy")));
    add_licence(page, evidence->licence);
    html_add(page, "</dl>\n");
}

static void add_checks(GString *page, const Evidence *evidence)
{
    g_autoptr(GString) rows = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(evidence->steps); i++) {
        const json_t *step = json_array_get(evidence->steps, i);
        const char *result = json_get_string(step, "result");
        html_add(rows, "<tr><td class=number>%n<td>%s<td><span class='badge %s'>%s</span><td>%s\n",
                 json_get_integer(step, "step", 0), json_get_string(step, "name"),
                 g_str_equal(result, "passed") ? "good" : "warn", result,
                 json_get_string(step, "text"));
    }
    Reader manifest = package_file(evidence->package, PACKAGE_MANIFEST);
    g_autofree char *digest = digest_hex_of(manifest.at, manifest.left);
    html_add(page, "<h2 id=checks>What was checked</h2><p>This page is not signed, and proves "
                   "nothing by itself. Repeat these steps on the package with <code>kosa8 evidence "
                   "verify</code>.</p>\n");
    html_add_table(page, "Step|Check|Result|Finding", rows, NULL);
    html_add(page,
             "<dl><dt>SHA-256 of the manifest<dd><code>%s</code><dt>The host's key<dd>"
             "<code>%s</code><dt>Audit log<dd><code>%s</code></dl>\n",
             digest, key_id(evidence->host_key), evidence->checkpoint.log_id);
}

static void add_timeline(GString *page, const Timeline *timeline)
{
    html_add(page, "<h2 id=timeline>Timeline</h2><p>In the log's order. Values that may be "
                   "sensitive, such as a command's arguments, were logged only as digests.");
    if (timeline->outside)
        html_add(page, " The package holds %n more entries, about other things.",
                 timeline->outside);
    html_add(page, "</p>\n");
    html_add_table(page, EVENT_HEADINGS, timeline->events, "Nothing happened.");
    add_shortfall(page, timeline->event_count);
}

GString *evidence_report(const Evidence *evidence)
{
    g_auto(Timeline) timeline;
    timeline_build(evidence, &timeline);
    g_autoptr(GString) tree = g_string_new(NULL);
    int64_t sandboxes = family_tree_add(tree, evidence);

    GString *page = g_string_new(NULL);
    add_heading(page, evidence, &timeline);
    add_verdict(page, evidence);
    html_add(page,
             "<nav><a href=#approvals><b>%n</b>Approvals</a><a href=#denials><b>%n</b>Denials</a>"
             "<a href=#tree><b>%n</b>Sandboxes</a><a href=#seals><b>%n</b>Seals</a>"
             "<a href=#timeline><b>%n</b>Events</a></nav>\n",
             (int64_t)json_object_size(evidence->approvals), timeline.denial_count, sandboxes,
             (int64_t)json_array_size(evidence->seals), timeline.event_count);
    add_approvals(page, evidence);
    html_add(page, "<h2 id=denials>Denials</h2><p>What was attempted, and refused.</p>\n");
    html_add_table(page, EVENT_HEADINGS, timeline.denials, "Nothing was denied.");
    add_shortfall(page, timeline.denial_count);
    html_add(page,
             "<h2 id=tree>Fork tree</h2><p>Each is a copy of the one that it hangs from, "
             "memory and disk.</p>\n%h",
             tree);
    add_seals(page, evidence);
    add_host(page, evidence);
    add_checks(page, evidence);
    add_timeline(page, &timeline);
    return page;
}
