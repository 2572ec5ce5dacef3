import { mkdir, readFile, symlink } from 'node:fs/promises';
import { dirname } from 'node:path';

const DEFAULT_CLUSTER = ['server: ${SERVER}', 'certificate-authority-data: ${CA_B64}'];
const DEFAULT_USER = ['token: t0'];
const PLUGIN_LOG = '.plugin-log';

const ENCODERS = {
  utf8: (text) => text,
  crlf: (text) => text.replaceAll('\n', '\r\n'),
  'utf8-bom': (text) => `\ufeff${text}`,
  utf16le: (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
  utf16be: (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
};

const shellQuote = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

function kubeconfigLines({ cluster = DEFAULT_CLUSTER, user = DEFAULT_USER }) {
  const body = (lines) => lines.map((line) => `    ${line}`);
  return [
    ['apiVersion: v1', 'kind: Config', 'current-context: x'],
    ['contexts:', '- name: x', '  context:', ...body(['cluster: c', 'user: u'])],
    ['clusters:', '- name: c', '  cluster:', ...body(cluster)],
    ['users:', '- name: u', '  user:', ...body(user)],
  ].flat();
}

/** Each run of a plugin appends one record to the log: fields end in NUL, records in \x01. */
function pluginLines({ sh = [], prints }, log, envNames) {
  const fields = ['"$(pwd -P)"', '"$KUBERNETES_EXEC_INFO"', ...envNames.map((name) => `"\${${name}-<unset>}"`), '"$@"'];
  return [
    '#!/bin/sh',
    `{ printf '%s\\000' ${fields.join(' ')}; printf '\\001'; } >> ${shellQuote(log)}`,
    ...sh,
    ...(prints ? [`printf '%s\\n' ${shellQuote(JSON.stringify(prints))}`] : []),
  ];
}

/** Writes one file of a case. Plugins record the variables in `envNames`. */
export async function writeCaseFile(scratch, name, file, { expand, envNames }) {
  const spec = typeof file === 'string' || Array.isArray(file) ? { text: file } : file;
  if (spec.symlink) {
    await mkdir(dirname(scratch.path(name)), { recursive: true });
    return symlink(spec.symlink, scratch.path(name));
  }
  const isPlugin = Boolean(spec.sh || spec.prints);
  const lines = isPlugin
    ? pluginLines(spec, scratch.path(PLUGIN_LOG), envNames)
    : (spec.text ?? expand(kubeconfigLines(spec)));
  const text = Array.isArray(lines) ? `${lines.join('\n')}\n` : lines;
  await scratch.write(name, ENCODERS[spec.encoding ?? 'utf8'](text), isPlugin || spec.executable ? 0o700 : 0o600);
}

/** How often plugins ran, and what the first run received. */
export async function readPluginLog(scratch, envNames) {
  const records = (await readFile(scratch.path(PLUGIN_LOG), 'utf8').catch(() => '')).split('\x01').slice(0, -1);
  if (records.length === 0) return { runs: 0 };
  const [cwd, info, ...rest] = records[0].split('\0').slice(0, -1);
  const env = Object.fromEntries(envNames.map((name) => [name, rest.shift()]));
  return { runs: records.length, cwd, info: info.startsWith('{') ? JSON.parse(info) : info, env, args: rest };
}
