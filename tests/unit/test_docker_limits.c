/* What an archive or a guest may cost the daemon through the Docker API. */
#include "docker/build/context.h"
#include "docker/container/survey.h"

static ssize_t read_zeros(void *left, void *bytes, size_t capacity, GError **error)
{
    size_t size = MIN(capacity, *(size_t *)left);
    *(size_t *)left -= size;
    memset(bytes, 0, size);
    return (ssize_t)size;
}

static void test_a_context_leaves_the_disks_reserve(void)
{
    g_autoptr(GError) error = NULL;
    g_setenv("KOSA8_DISK_RESERVE", "0", TRUE);
    g_autoptr(Context) kept = context_read(read_zeros, &(size_t){ 1024 }, g_get_tmp_dir(), NULL);
    g_assert_nonnull(kept);
    g_setenv("KOSA8_DISK_RESERVE", "1000t", TRUE);
    g_assert_null(context_read(read_zeros, &(size_t){ 1024 }, g_get_tmp_dir(), &error));
    g_assert_true(error_is(error, "disk.full"));
}

static void test_a_guest_cannot_list_without_end(void)
{
    g_autoptr(GString) changes = g_string_new(NULL);
    for (size_t i = 0; i <= SURVEY_MAX_CHANGES; i++)
        g_string_append_len(changes, "C ", sizeof "C ");
    g_assert_null(survey_parse_changes(reader_of(changes->str, changes->len)));
    g_autoptr(json_t) one = survey_parse_changes(reader_of(changes->str, sizeof "C "));
    g_assert_cmpuint(json_array_size(one), ==, 1);

    g_autofree char *lines = g_strnfill(SURVEY_MAX_PROCESSES + 1, '\n');
    g_assert_null(survey_parse_processes(reader_of(lines, SURVEY_MAX_PROCESSES + 1)));
    g_autoptr(json_t) most = survey_parse_processes(reader_of(lines, SURVEY_MAX_PROCESSES));
    g_assert_cmpuint(json_array_size(most), ==, SURVEY_MAX_PROCESSES);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/docker/context-leaves-the-reserve", test_a_context_leaves_the_disks_reserve);
    g_test_add_func("/docker/lists-are-limited", test_a_guest_cannot_list_without_end);
    return g_test_run();
}
