project('kosa8', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'b_pie=true',
                    'buildtype=debugoptimized'])

sanitized = get_option('b_sanitize') != 'none'

add_project_arguments(
  '-D_GNU_SOURCE', '-DKOSA8_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wformat=2', '-Wno-format-nonliteral', '-Wvla', '-Wmissing-prototypes',
  '-Wstrict-prototypes', '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  '-fdebug-prefix-map=@0@=build/obj'.format(meson.project_build_root()),
  '-fstack-protector-strong', '-fstack-clash-protection',
  sanitized ? '-fno-sanitize-recover=all' : '-D_FORTIFY_SOURCE=2',
  language: 'c')
# The sanitizers' instrumentation misleads this warning; the plain build still has it.
if sanitized and meson.get_compiler('c').get_id() == 'gcc'
  add_project_arguments('-Wno-maybe-uninitialized', language: 'c')
endif
if get_option('libfuzzer')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-Wno-missing-prototypes', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

src = include_directories('src')
libraries = [dependency('threads')]
foreach name : ['glib-2.0', 'jansson', 'libcrypto', 'libssl', 'libseccomp', 'sqlite3', 'yaml-0.1',
                'p11-kit-1', 'slirp', 'zlib', 'libpcre2-8', 'libnghttp2', 'libprotobuf-c', 'libcurl',
                'libarchive']
  libraries += dependency(name, include_type: 'system')
endforeach

# Every C file in a folder belongs to it; the Makefile reconfigures when the set changes.
sources = {}
foreach folder : run_command('ls', 'src', check: true).stdout().split()
  found = run_command('sh', '-c', 'find "src/$0" -name "*.c" ! -name main.c | sort', folder,
                      check: true)
  sources += {folder: found.stdout().split()}
endforeach

generated = custom_target('generated', input: 'src/hook/middleware.proto',
  output: ['middleware.pb-c.c', 'middleware.pb-c.h'],
  command: ['protoc-c', '--c_out=@OUTDIR@', '-I@SOURCE_ROOT@/src/hook', '@PLAINNAME@'])

# One archive of all but the entry points. Each program links only what it uses.
shared_sources = [generated]
foreach folder, paths : sources
  shared_sources += folder == 'guest' ? [] : paths
endforeach
archive = static_library('kosa8', shared_sources, include_directories: src,
                         dependencies: libraries)
kosa8 = declare_dependency(link_with: archive, include_directories: src, dependencies: libraries)

# What a program needs to be tested under a sanitizer.
support = sanitized ? ['tests/sanitizers/reports.c'] : []
if get_option('b_sanitize') == 'thread'
  support += 'tests/sanitizers/glib_order.c'
endif
if sanitized
  executable('canary', 'tests/sanitizers/canary.c', support, dependencies: kosa8,
             build_by_default: false)
endif

fs = import('fs')
built = [archive]
programs = {'cli': 'kosa8', 'daemon': 'kosa8d', 'net': 'kosa8-net', 'broker': 'kosa8-broker',
            'hook': 'kosa8-hook', 'imager': 'kosa8-image', 'forward': 'kosa8-forward',
            'switch': 'kosa8-switch', 'tls': 'kosa8-tls'}
foreach folder, name : programs
  if fs.exists('src' / folder / 'main.c')
    built += executable(name, 'src' / folder / 'main.c', support, dependencies: kosa8,
                        install: true)
  endif
endforeach

# The guest's init is static, so it takes only those shared files that need no GLib.
if fs.exists('src/guest/main.c')
  portable = run_command('sh', '-c', 'find src/channel/wire -name "*.c" | sort', check: true)
  built += executable('kosa8-guestd',
    'src/guest/main.c', 'src/base/fd.c', sources['guest'], portable.stdout().split(),
    include_directories: src, c_args: '-fPIE', link_args: '-static-pie', pie: false,
    override_options: ['b_sanitize=none'], install: true, install_dir: 'share/kosa8')
endif
alias_target('programs', built)

list_files = ['sh', '-c', 'ls $0 2>/dev/null || true']

# Programs that tests and benchmarks run.
tools = [archive]
foreach path : run_command(list_files, 'tests/tools/*.c bench/*.c', check: true).stdout().split()
  tools += executable(fs.stem(path), path, dependencies: kosa8, build_by_default: false)
endforeach
tools += shared_module('confinement_recorder', 'tests/preload/confinement_recorder.c',
                       name_prefix: '', override_options: ['b_sanitize=none'],
                       build_by_default: false)
alias_target('tools', tools)

tests = meson.project_source_root() / 'tests'
test_environment = {'G_SLICE': 'always-malloc', 'G_TEST_SRCDIR': tests}
foreach path : run_command(list_files, 'tests/unit/test_*.c', check: true).stdout().split()
  test(fs.stem(path), executable(fs.stem(path), path, dependencies: kosa8),
       env: test_environment, protocol: 'tap', timeout: 300)
endforeach

foreach path : run_command(list_files, 'tests/fuzz/fuzz_*.c', check: true).stdout().split()
  name = fs.stem(path).substring(5)
  if get_option('libfuzzer')
    executable('fuzz_' + name, path, dependencies: kosa8, link_args: '-fsanitize=fuzzer')
  else
    replay = executable('replay_' + name, path, 'tests/fuzz/replay.c', dependencies: kosa8,
                        c_args: '-Wno-missing-prototypes')
    test('replay_' + name, replay, args: tests / 'fuzz/corpus' / name, env: test_environment)
  endif
endforeach
