#include "imager/web.h"

#include <curl/curl.h>
#include <netinet/in.h>

#include "base/offline.h"
#include "image/oci.h"
#include "imager/peer.h"

#define CONNECT_TIMEOUT_S 30L
#define SILENCE_MAX_S 120L

struct Web {
    CURL *curl;
    char *proxy; /* or NULL */
    long proxy_port;
    bool settled, met_this_host, met_others; /* the last two, before it was settled */
};

typedef struct {
    Web *web;
    const WebRequest *request;
    WebAnswer *answer;
    Reader unsent;
    uint64_t skipped;
    bool refused_peer;
    GError *error;
} Exchange;

static char *part_of(const char *base, const char *url, CURLUPart part)
{
    CURLU *parsed = curl_url();
    char *text = NULL;
    if (curl_url_set(parsed, CURLUPART_URL, base, 0) == CURLUE_OK &&
        (!url || curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK))
        curl_url_get(parsed, part, &text, part == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0);
    char *copy = g_strdup(text);
    curl_free(text);
    curl_url_cleanup(parsed);
    return copy;
}

static bool read_proxy(Web *web, GError **error)
{
    const char *url = g_getenv("KOSA8_REGISTRY_PROXY");
    if (!url || !*url)
        return true;
    web->proxy = g_strconcat(strstr(url, "://") ? "" : "http://", url, NULL);
    g_autofree char *port = part_of(web->proxy, NULL, CURLUPART_PORT);
    web->proxy_port = port ? (long)g_ascii_strtoll(port, NULL, 10) : 0;
    return port || fail(error, "registry.failed",
                        "the proxy for registries is not valid\nSet https_proxy or "
                        "KOSA8_REGISTRY_PROXY to http://HOST:PORT, and run `kosa8 daemon stop`.");
}

Web *web_new(GError **error)
{
    if (!offline_check("reach a registry", error))
        return NULL;
    CURL *curl = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_easy_init() : NULL;
    if (!curl)
        return fail_null(error, "registry.failed", "libcurl cannot start");
    g_autoptr(Web) web = g_new0(Web, 1);
    web->curl = curl;
    return read_proxy(web, error) ? g_steal_pointer(&web) : NULL;
}

void web_free(Web *web)
{
    if (!web)
        return;
    curl_easy_cleanup(web->curl);
    g_free(web->proxy);
    g_free(web);
}

void web_settle(Web *web)
{
    web->settled = true;
}

void web_answer_clear(WebAnswer *answer)
{
    g_clear_pointer(&answer->body, g_byte_array_unref);
    g_free(answer->challenge);
    g_free(answer->location);
    *answer = (WebAnswer){ 0 };
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    Exchange *exchange = context;
    Web *web = exchange->web;
    PeerClass class = peer_class(&address->addr);
    /* The port is in the same place for IPv6. A proxy on this host lets no registry in. */
    uint16_t port = ntohs(((const struct sockaddr_in *)&address->addr)->sin_port);
    bool here = class == PEER_THIS_HOST && !(web->proxy && port == web->proxy_port);
    web->met_this_host |= here && !web->settled;
    web->met_others |= !here && !web->settled;
    if (class == PEER_FORBIDDEN ||
        (here && web->settled && (!web->met_this_host || web->met_others))) {
        exchange->refused_peer = true;
        return CURL_SOCKET_BAD;
    }
    return socket(address->family, address->socktype, address->protocol);
}

static size_t give_body(char *bytes, size_t one, size_t capacity, void *context)
{
    Exchange *exchange = context;
    const WebRequest *request = exchange->request;
    size_t size = MIN(capacity, exchange->unsent.left);
    return reader_copy(&exchange->unsent, bytes, size) &&
                   (!request->sent ||
                    request->sent(request->context, request->body.left - exchange->unsent.left,
                                  &exchange->error))
               ? size
               : CURL_READFUNC_ABORT;
}

static size_t take_body(char *bytes, size_t one, size_t size, void *context)
{
    Exchange *exchange = context;
    const WebRequest *request = exchange->request;
    long status = 0;
    curl_easy_getinfo(exchange->web->curl, CURLINFO_RESPONSE_CODE, &status);
    if (!request->receive || (status != 200 && status != 206)) {
        g_byte_array_append(exchange->answer->body, (const uint8_t *)bytes, (unsigned)size);
        return exchange->answer->body->len <= OCI_DOCUMENT_MAX ||
                       fail(&exchange->error, "image.too_large",
                            "the registry sent a document of more than 4 MiB")
                   ? size
                   : 0;
    }
    Reader part = reader_of(bytes, size);
    size_t known = status == 200 ? MIN(size, request->from - exchange->skipped) : 0;
    exchange->skipped += known;
    return reader_skip(&part, known) && request->receive(request->context, part, &exchange->error)
               ? size
               : 0;
}

static struct curl_slist *headers_of(const WebRequest *request)
{
    g_autofree char *range =
        request->from ? g_strdup_printf("bytes=%" G_GUINT64_FORMAT "-", request->from) : NULL;
    const char *const headers[][2] = { { "Authorization", request->authorization },
                                       { "Accept", request->accept },
                                       { "Content-Type", request->content_type },
                                       { "Range", range } };
    struct curl_slist *list = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++) {
        g_autofree char *line = g_strconcat(headers[i][0], ": ", headers[i][1], NULL);
        if (headers[i][1])
            list = curl_slist_append(list, g_strdelimit(line, "\r\n", ' '));
    }
    return list;
}

static void set_from_variable(CURL *curl, CURLoption option, const char *name)
{
    const char *value = g_getenv(name);
    if (value && *value)
        curl_easy_setopt(curl, option, value);
}

static void configure(CURL *curl, Exchange *exchange)
{
    const WebRequest *request = exchange->request;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "kosa8/" KOSA8_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, SILENCE_MAX_S);
    set_from_variable(curl, CURLOPT_CAINFO, "SSL_CERT_FILE");
    set_from_variable(curl, CURLOPT_CAPATH, "SSL_CERT_DIR");
    curl_easy_setopt(curl, CURLOPT_PROXY, exchange->web->proxy);
    curl_easy_setopt(curl, CURLOPT_PROXYPORT, exchange->web->proxy_port);
    const char *direct = g_getenv("KOSA8_REGISTRY_NO_PROXY");
    g_autofree char *bypass = g_strconcat("localhost,127.0.0.0/8,", direct, NULL);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, g_strcmp0(direct, "*") == 0 ? direct : bypass);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)g_str_equal(request->method, "HEAD"));
    if (!request->content_type)
        return;
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->body.left);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, give_body);
    curl_easy_setopt(curl, CURLOPT_READDATA, exchange);
}

char *web_resolve(const char *base, const char *url)
{
    return url ? part_of(base, url, CURLUPART_URL) : NULL;
}

bool web_same_origin(const char *a, const char *b)
{
    static const CURLUPart parts[] = { CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT };
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *of_a = part_of(a, NULL, parts[i]), *of_b = part_of(b, NULL, parts[i]);
        if (!of_a || !of_b || g_ascii_strcasecmp(of_a, of_b) != 0)
            return false;
    }
    return true;
}

/* Names only the host, since a redirect's query may hold a signature. */
static bool explain(const Exchange *exchange, CURLcode code, GError **error)
{
    g_autofree char *found = part_of(exchange->request->url, NULL, CURLUPART_HOST);
    const char *host = found ? found : "a malformed address";
    if (exchange->refused_peer && code == CURLE_COULDNT_CONNECT)
        return fail(error, "registry.denied",
                    "%.100s is this host's own address or a link-local one, so it was not dialled",
                    host);
    long tunnel = 0;
    curl_easy_getinfo(exchange->web->curl, CURLINFO_HTTP_CONNECTCODE, &tunnel);
    if (tunnel / 100 == 4 || code == CURLE_COULDNT_RESOLVE_PROXY)
        return fail(error, "registry.failed",
                    "the proxy did not let us reach %.100s: %s\nSet KOSA8_REGISTRY_PROXY to "
                    "http://[USER:PASSWORD@]HOST:PORT, or list the registry in no_proxy, and run "
                    "`kosa8 daemon stop`.",
                    host,
                    tunnel == 407 ? "it wants a password"
                    : tunnel      ? "it refused"
                                  : "it was not found");
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return fail(error, "registry.failed",
                    "the certificate of %.100s is not trusted\nName its CA in SSL_CERT_FILE, and "
                    "run `kosa8 daemon stop`.",
                    host);
    if (code == CURLE_SSL_CONNECT_ERROR)
        return fail(error, "registry.incompatible",
                    "%.100s does not speak TLS\nIf it serves plain HTTP, list it in "
                    "KOSA8_INSECURE_REGISTRIES, and run `kosa8 daemon stop`.",
                    host);
    bool lasting = code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_URL_MALFORMAT ||
                   (code == CURLE_COULDNT_CONNECT && !exchange->web->settled);
    return fail(error, lasting ? "registry.failed" : "registry.busy",
                "cannot reach %.100s: %s\nCheck the name and the network, and try again.", host,
                curl_easy_strerror(code));
}

static const char *header_of(CURL *curl, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                   : NULL;
}

bool web_exchange(Web *web, const WebRequest *request, WebAnswer *answer, GError **error)
{
    web_answer_clear(answer);
    answer->body = g_byte_array_new();
    Exchange exchange = { web, request, answer, request->body };
    configure(web->curl, &exchange);
    struct curl_slist *headers = headers_of(request);
    curl_easy_setopt(web->curl, CURLOPT_HTTPHEADER, headers);
    CURLcode code = curl_easy_perform(web->curl);
    curl_slist_free_all(headers);
    if (exchange.error) {
        g_propagate_error(error, exchange.error);
        return false;
    }
    if (code != CURLE_OK)
        return explain(&exchange, code, error);

    curl_off_t seconds = 0;
    curl_easy_getinfo(web->curl, CURLINFO_RESPONSE_CODE, &answer->status);
    curl_easy_getinfo(web->curl, CURLINFO_RETRY_AFTER, &seconds);
    answer->retry_after_ms = CLAMP(seconds, 0, INT32_MAX) * 1000;
    answer->challenge = g_strdup(header_of(web->curl, "WWW-Authenticate"));
    answer->location = web_resolve(request->url, header_of(web->curl, "Location"));
    return true;
}
