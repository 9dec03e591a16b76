#include "broker/credential.h"

#include <openssl/crypto.h>

#include "egress/path.h"
#include "egress/route.h"

#define BASIC "Basic "

static bool equals_placeholder(const char *text, size_t length, const char *placeholder)
{
    return length == strlen(placeholder) && CRYPTO_memcmp(text, placeholder, length) == 0;
}

/* NULL unless the value is Basic. A NUL in it becomes a control character, and so hides nothing. */
static char *decode_basic(const char *value)
{
    if (g_ascii_strncasecmp(value, BASIC, strlen(BASIC)) != 0)
        return NULL;
    size_t size = 0;
    g_autofree char *bytes = (char *)g_base64_decode(&value[strlen(BASIC)], &size);
    for (size_t i = 0; i < size; i++)
        if (bytes[i] == '\0')
            bytes[i] = '\1';
    return g_strndup(bytes, size);
}

static bool presented_in_basic(const char *pair, const char *placeholder, Presentation *ret)
{
    size_t user_length = strcspn(pair, ":");
    const char *rest = &pair[user_length];
    *ret = (Presentation){ .basic = true };
    if (*rest && equals_placeholder(&rest[1], strlen(&rest[1]), placeholder))
        return reader_to_string(reader_of(pair, user_length + 1), ret->before, sizeof ret->before);
    return equals_placeholder(pair, user_length, placeholder) &&
           reader_to_string(reader_of(rest, strlen(rest)), ret->after, sizeof ret->after);
}

bool credential_presented(const char *value, const char *placeholder, Presentation *ret)
{
    *ret = (Presentation){ 0 };
    size_t first_length = strcspn(value, " ");
    if (!value[first_length])
        return equals_placeholder(value, first_length, placeholder);

    g_autofree char *scheme = g_strndup(value, first_length);
    const char *token = &value[first_length + strspn(&value[first_length], " ")];
    if (egress_is_word(scheme, "-") && equals_placeholder(token, strlen(token), placeholder)) {
        g_snprintf(ret->before, sizeof ret->before, "%s ", scheme);
        return true;
    }
    g_autofree char *pair = decode_basic(value);
    return pair && presented_in_basic(pair, placeholder, ret);
}

bool credential_mentioned(const char *text, const char *placeholder)
{
    g_autofree char *decoded = strchr(text, '%') ? egress_path_decode_fully(text) : NULL;
    g_autofree char *pair = decode_basic(text);
    return strcasestr(text, placeholder) || (decoded && strcasestr(decoded, placeholder)) ||
           (pair && strcasestr(pair, placeholder));
}

size_t credential_size(const Secret *value)
{
    return sizeof BASIC + (secret_size(value) + 2 * (size_t)CREDENTIAL_MAX_AROUND + 3) / 3 * 4 + 8;
}

void credential_write(const Presentation *presentation, Secret *value, Writer *out)
{
    const Reader parts[] = {
        reader_of(presentation->before, strlen(presentation->before)),
        reader_of(secret_bytes(value), secret_size(value)),
        reader_of(presentation->after, strlen(presentation->after)),
    };
    if (out->capacity - out->size < credential_size(value)) {
        out->overflowed = true;
        return;
    }
    int encoder[2] = { 0 };
    if (presentation->basic)
        writer_bytes(out, BASIC, strlen(BASIC));
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (presentation->basic)
            out->size +=
                g_base64_encode_step(parts[i].at, parts[i].left, false,
                                     (char *)&out->bytes[out->size], &encoder[0], &encoder[1]);
        else
            writer_bytes(out, parts[i].at, parts[i].left);
    }
    if (presentation->basic)
        out->size +=
            g_base64_encode_close(false, (char *)&out->bytes[out->size], &encoder[0], &encoder[1]);
    writer_bytes(out, "", 1);
    explicit_bzero(encoder, sizeof encoder);
}
