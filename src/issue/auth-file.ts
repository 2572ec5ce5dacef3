import { realpath } from 'node:fs/promises';
import * as v from 'valibot';
import { decodeEditable, isMapping } from '../core/encoding.js';
import { KubecredError } from '../core/error.js';
import { fileProblem, MIB, readLimited } from '../core/files.js';
import { type Host, pathsOf, resolveFromCwd } from '../core/host.js';
import { lineAt, listNames } from '../core/text.js';

const text = v.nullish(v.string('text in quotes'), '');
const authSchema = v.object({
  User: text,
  Password: text,
  CAFile: text,
  CertFile: text,
  KeyFile: text,
  BearerToken: text,
  Insecure: v.nullish(v.boolean('true or false, without quotes'), false),
});
const KEYS = Object.keys(authSchema.entries);

/** The settings of a `kubernetes_auth` file, with absolute paths. They hold secrets as plain text. */
export type LegacyAuth = v.InferOutput<typeof authSchema> & { readonly warnings: readonly string[] };

function invalid(summary: string, file: string, line?: number): KubecredError {
  return new KubecredError('auth-file-invalid', summary, {
    origin: { file, line },
    fix: `It must be one JSON object with some of ${KEYS.join(', ')}.`,
  });
}

function lineIfKnown(content: string, index: number): number | undefined {
  return index >= 0 ? lineAt(content, index) : undefined;
}

function parseAuthFile(content: string, file: string): LegacyAuth {
  let value: unknown;
  try {
    value = JSON.parse(content);
  } catch (error) {
    // The parser's message quotes the file, so only the position is taken from it.
    const position = Number(/ JSON at position (\d+)(?: \(.*\))?$/.exec(String(error))?.[1]);
    throw invalid(
      `the auth file is ${content.trim() ? 'not valid JSON' : 'empty'}`,
      file,
      lineIfKnown(content, position),
    );
  }
  // Go matches keys in any case, and the last one wins.
  const entries = Object.entries(isMapping(value) ? value : {}).map(
    ([key, field]) => [KEYS.find((known) => known.toLowerCase() === key.toLowerCase()) ?? key, field] as const,
  );
  const unknown = entries.map(([key]) => key).filter((key) => !KEYS.includes(key));
  if (unknown.length === entries.length) throw invalid('the file has none of the keys of a kubernetes_auth file', file);
  const parsed = v.safeParse(authSchema, Object.fromEntries(entries));
  if (parsed.success) {
    return {
      ...parsed.output,
      warnings: unknown.length > 0 ? [`Unknown keys were left out: ${listNames(unknown)}.`] : [],
    };
  }
  const key = String(parsed.issues[0].path?.[0].key);
  const line = lineIfKnown(content, content.toLowerCase().indexOf(`"${key.toLowerCase()}"`));
  throw invalid(`${key} must be ${parsed.issues[0].message}`, file, line);
}

/** Old clients read a relative path from their working directory, and people expect it beside the file. */
async function locate(key: string, written: string, file: string, host: Host): Promise<string> {
  if (!written) return '';
  const paths = pathsOf(host);
  const [beside, here] = [paths.resolve(paths.dirname(file), written), paths.resolve(host.cwd, written)];
  const [realBeside, realHere] = await Promise.all([beside, here].map((path) => realpath(path).catch(() => undefined)));
  if (realBeside && realHere && realBeside !== realHere) {
    throw new KubecredError('auth-file-invalid', `${key} may mean ${beside} or ${here}`, {
      origin: { file },
      fix: 'Write the path in full, or run this from the directory of the auth file.',
    });
  }
  return realHere && !realBeside ? here : beside;
}

export async function loadAuthFile(path: string, host: Host): Promise<LegacyAuth> {
  if (/^\s*\{/.test(path)) {
    const fix = 'Write the JSON to a file that only you can read, and name that file.';
    throw new KubecredError('auth-file-invalid', '--from-auth-file takes a path, and not the content', { fix });
  }
  const file = resolveFromCwd(host, path);
  const bytes = await readLimited(file, MIB).catch((error: unknown) => {
    throw invalid(`cannot read the auth file: ${fileProblem(error)}`, file);
  });
  const content = decodeEditable(bytes)?.text;
  if (content === undefined) throw invalid('the auth file is neither UTF-8 nor UTF-16 with a byte order mark', file);
  const auth = parseAuthFile(content, file);
  for (const key of ['CAFile', 'CertFile', 'KeyFile'] as const) auth[key] = await locate(key, auth[key], file, host);
  return auth;
}
