#include "govern/licence.h"

#include "base/yaml.h"
#include "crypto/digest.h"

#define LICENCE_VERSION 1
#define RECORD_VERSION 1
#define NAME_CHARACTERS_MAX 200
#define DAY_LENGTH 10
#define INVALID "licence.invalid"
#define REINSTALL "Run `kosa8 licence install` again."

static bool check_version(const json_t *value, GError **error)
{
    return json_integer_value(value) == LICENCE_VERSION ||
           fail(error, INVALID, "this kosa8 reads only version %d\nUpgrade kosa8, or correct it.",
                LICENCE_VERSION);
}

static bool check_name(const json_t *value, GError **error)
{
    const char *text = json_string_value(value);
    return (text[strspn(text, " \t\n")] && g_utf8_strlen(text, -1) <= NAME_CHARACTERS_MAX) ||
           fail(error, INVALID, "this must be 1 to %d characters\nCorrect it.",
                NAME_CHARACTERS_MAX);
}

static bool take_digits(Reader *text, size_t count, unsigned *ret)
{
    *ret = 0;
    for (uint8_t digit; count > 0; count--) {
        if (!reader_u8(text, &digit) || !g_ascii_isdigit(digit))
            return false;
        *ret = *ret * 10 + digit - '0';
    }
    return true;
}

/* YYYY-MM-DD alone, so that days compare as text. */
static bool starts_with_day(const char *text)
{
    Reader rest = reader_of(text, strlen(text));
    unsigned year, month, day;
    return take_digits(&rest, 4, &year) && reader_literal(&rest, "-") &&
           take_digits(&rest, 2, &month) && reader_literal(&rest, "-") &&
           take_digits(&rest, 2, &day) &&
           g_date_valid_dmy((GDateDay)day, (GDateMonth)month, (GDateYear)year);
}

static bool check_day(const json_t *value, GError **error)
{
    const char *text = json_string_value(value);
    return (strlen(text) == DAY_LENGTH && starts_with_day(text)) ||
           fail(error, INVALID,
                "'%.80s' is not a day\nWrite the year, month and day, as 2026-01-31.", text);
}

static bool check_period(const json_t *licence, GError **error)
{
    const char *expires = json_get_string(licence, "expires");
    return !expires || g_strcmp0(json_get_string(licence, "starts"), expires) <= 0 ||
           fail(error, INVALID, "it expires before it starts\nCorrect one of the two days.");
}

static const YamlShape keys[] = {
    { "version", SHAPE_INTEGER, .required = true, .check = check_version },
    { "id", SHAPE_TEXT, .required = true, .check = check_name },
    { "licensee", SHAPE_TEXT, .required = true, .check = check_name },
    { "site", SHAPE_TEXT, .check = check_name },
    { "starts", SHAPE_TEXT, .required = true, .check = check_day },
    /* Left blank by mistake, it would mean for ever. */
    { "expires", SHAPE_TEXT, .check = check_day, .needs_value = true },
    { "terms", SHAPE_TEXT },
    { 0 },
};

json_t *licence_parse(const char *source, const char *text, GError **error)
{
    static const YamlShape shape = { NULL, SHAPE_RECORD, keys, .check = check_period };
    if (strlen(text) > LICENCE_MAX_SIZE)
        return fail_null(error, INVALID, "%s is over %d KiB\nShorten it.", source,
                         LICENCE_MAX_SIZE >> 10);
    json_t *licence = yaml_read(source, text, &shape, INVALID, error);
    g_autofree char *digest = digest_hex_of(text, strlen(text));
    if (licence)
        json_object_set_new(licence, "digest", json_string(digest));
    return licence;
}

json_t *licence_record(const char *text, const json_t *signature, const Key *issuer)
{
    g_autofree char *pem = key_public_pem(issuer);
    return json_pack("{si ss sO ss}", "v", RECORD_VERSION, "licence", text, "signature", signature,
                     "issuer", pem);
}

bool licence_check_record(const json_t *record, GError **error)
{
    static const Field fields[] = { { "v", FIELD_INTEGER, true },
                                    { "licence", FIELD_STRING, true },
                                    { "signature", FIELD_OBJECT, true },
                                    { "issuer", FIELD_STRING, true },
                                    { 0 } };
    int64_t version = json_get_integer(record, "v", 0);
    if (version > RECORD_VERSION)
        return fail(error, "licence.incompatible", "a newer kosa8 installed it\nUpgrade kosa8.");
    return (version == RECORD_VERSION && json_check_fields(record, fields, NULL)) ||
           fail(error, "licence.damaged", "its record is damaged\n" REINSTALL);
}

static json_t *verify(const json_t *record, GError **error)
{
    if (!licence_check_record(record, error))
        return NULL;
    const char *text = json_get_string(record, "licence");
    g_autoptr(Key) issuer = key_parse_public(json_get_string(record, "issuer"), NULL);
    if (!issuer)
        return fail_null(error, "licence.damaged", "its issuer's key cannot be used\n" REINSTALL);
    json_t *licence = envelope_verify(json_object_get(record, "signature"), issuer, PURPOSE_LICENCE,
                                      text, strlen(text), error)
                          ? licence_parse("the licence", text, error)
                          : NULL;
    if (licence)
        json_object_set_new(licence, "issuer", json_string(key_id(issuer)));
    return licence;
}

json_t *licence_report(const json_t *record, const char *time, GError **error)
{
    if (!starts_with_day(time))
        return fail_null(error, "licence.damaged", "there is no day to judge it on");
    json_t *report = verify(record, error);
    if (!report)
        return NULL;
    const char *starts = json_get_string(report, "starts");
    const char *expires = json_get_string(report, "expires");
    const char *state = "valid", *word = "Valid";
    if (strncmp(time, starts, DAY_LENGTH) < 0) {
        state = "not_yet_valid";
        word = "Not yet valid";
    } else if (expires && strncmp(time, expires, DAY_LENGTH) > 0) {
        state = "expired";
        word = "Expired";
    }
    json_object_set_new(report, "state", json_string(state));
    json_object_set_new(report, "summary",
                        json_sprintf("%s: %s, for %s, from %s %s%s, signed by the key %s.", word,
                                     json_get_string(report, "id"),
                                     json_get_string(report, "licensee"), starts,
                                     expires ? "through " : "with no end", expires ? expires : "",
                                     json_get_string(report, "issuer")));
    return report;
}

json_t *licence_report_invalid(const GError *problem)
{
    g_autofree char *cause = error_cause(problem);
    g_autofree char *text = g_utf8_make_valid(cause, -1);
    return json_pack("{ss ss++}", "state", "invalid", "summary", "Invalid: ", text, ".");
}

json_t *licence_report_absent(void)
{
    return json_pack("{ss ss}", "state", "absent", "summary", "None is installed.");
}
