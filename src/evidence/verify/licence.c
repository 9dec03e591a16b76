/* What a package says of the site licence. It is no step, since no licence fails a package. */
#include "govern/licence.h"
#include "evidence/verify/steps.h"

json_t *evidence_judge_licence(const Evidence *evidence)
{
    const json_t *installed = json_object_get(evidence->host, "licence_installed");
    if (!package_has(evidence->package, PACKAGE_LICENCE) && !json_is_true(installed))
        return installed ? licence_report_absent()
                         : json_pack("{ss ss}", "state", "unrecorded", "summary",
                                     "The package does not say.");
    g_autoptr(GError) problem = NULL;
    g_autoptr(json_t) record = package_json(evidence->package, PACKAGE_LICENCE);
    json_t *report =
        licence_report(record, json_get_string(evidence->manifest, "created"), &problem);
    return report ? report : licence_report_invalid(problem);
}
