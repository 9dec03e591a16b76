/* An evidence package; and, since no signature survives a mutation, a signed one's entries. */
#include <sys/mman.h>
#include <unistd.h>

#include "evidence/report.h"
#include "evidence/verify/steps.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void as_package(const uint8_t *data, size_t size)
{
    auto_fd fd = memfd_create("package", MFD_CLOEXEC);
    g_assert_cmpint(pwrite(fd, data, size, 0), ==, (ssize_t)size);
    g_autoptr(Package) package = package_read(fd, NULL);
    g_autoptr(Evidence) evidence = package ? evidence_new(package, &(EvidenceTrust){ 0 }) : NULL;
    if (evidence && evidence_verify(evidence, NULL))
        g_string_free(evidence_report(evidence), TRUE);
}

static void as_entries(const uint8_t *data, size_t size)
{
    g_autoptr(Package) package = package_new();
    g_autoptr(Evidence) evidence = evidence_new(package, &(EvidenceTrust){ 0 });
    /* What step 3 makes sure of. */
    Reader lines = reader_of(data, size), line;
    for (AuditEntry entry; entries_next(&lines, &entry, &line); evidence->last = entry.sequence) {
        if (evidence->first && entry.sequence != evidence->last + 1)
            return;
        if (!evidence->first && (entry.sequence == 0 || entry.sequence > INT32_MAX))
            return;
        evidence->first = evidence->first ? evidence->first : entry.sequence;
    }
    if (!evidence->first)
        return;
    package_add(package, PACKAGE_ENTRIES, g_bytes_new(data, size));
    evidence->manifest = json_pack("{s{ss*}}", "scope", "sandbox", size % 2 ? "dev" : NULL);
    evidence->host_key = key_generate(KEY_ED25519, NULL);
    g_free(step_seals(evidence, NULL));
    g_free(step_approvals(evidence, NULL));
    g_free(step_references(evidence, NULL));
    g_autoptr(GString) page = evidence_report(evidence);
    g_assert_true(g_utf8_validate(page->str, (gssize)page->len, NULL));
    g_assert_null(strstr(page->str, "<script"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    as_package(data, size);
    as_entries(data, size);
    return 0;
}
