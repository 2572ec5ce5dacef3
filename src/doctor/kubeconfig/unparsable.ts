import * as v from 'valibot';
import { decodeEditable, isMapping } from '../../core/encoding.js';
import { amend, KubecredError } from '../../core/error.js';
import type { YamlEdit } from '../../kubeconfig/edit.js';
import { parseKubeconfig } from '../../kubeconfig/parse.js';
import { isBase64, kubeconfigSchema, NOT_BASE64 } from '../../kubeconfig/schema.js';
import { toBase64 } from '../../kubeconfig/write.js';
import type { YamlPath } from '../../kubeconfig/yaml-lines.js';
import { parseYaml, type YamlDocument } from '../../kubeconfig/yaml.js';
import { fail, failure, type Result } from '../result.js';
import { editRepair } from '../repair/change.js';
import { linesAround, maskLine } from '../repair/mask.js';
import { explainConcatenation } from './concatenation.js';
import { TABS } from './manglings.js';
import { explainMangling, hasEntries, lineOfMatch } from './unwrap.js';

const OTHER_CONTENT: readonly (readonly [RegExp, string])[] = [
  [/^\s*<(?:!doctype|html|\?xml)/i, 'It is a web page, as when a download meets a login form or an error'],
  [/^\s*-----BEGIN /, 'It is a PEM certificate or key'],
  [/^\$ANSIBLE_VAULT|ENC\[AES256_GCM|^age-encryption|^.GITCRYPT/, 'It is still encrypted'],
  [/^version https:\/\/git-lfs/, 'It is a Git LFS pointer'],
  [/^<{7} /m, 'It holds the markers of a merge conflict'],
  [/^\s*(?:\*\*\*|\$\{?[\w{} .]+)\s*$/, 'It is a masked secret, or a variable that was never expanded'],
  [/: \{\{.*\}\}/, 'It is a template that was never rendered'],
];

function changeFor({ message, input, path }: v.BaseIssue<unknown>): (YamlEdit & { path: YamlPath })[] {
  const at = (path ?? []).map(({ key }) => (typeof key === 'number' ? key : String(key)));
  if (message === 'text') return typeof input === 'object' ? [] : [{ path: at, quote: true }];
  if (typeof input !== 'string') return [];
  // A quoted "true" is left alone here, since fixing it would switch verification off.
  const isFlag = message === 'true or false' && /^(?:true|false)$/i.test(input);
  const flag = input.toLowerCase() === 'true';
  if (isFlag) return flag && at.at(-1) === 'insecure-skip-tls-verify' ? [] : [{ path: at, set: flag }];
  if (message !== NOT_BASE64) return [];
  const data = /^-----BEGIN .*-----\r?\n/.test(input) ? toBase64(input) : input.replace(/\s/g, '');
  return isBase64(data) ? [{ path: at, set: data }] : [];
}

/** The core stops at the first value of a wrong type. A repair fixes them all. */
function explainTypes(error: KubecredError, document: YamlDocument, file: string): Result {
  // Each issue takes about a kilobyte, so in a very large file only the first is repaired.
  const abortEarly = document.size > 100_000;
  const issues = v.safeParse(kubeconfigSchema, document.value, { abortEarly }).issues ?? [];
  const changes = issues.flatMap(changeFor);
  const [first] = issues.slice(0, 1).flatMap(changeFor);
  if (!first) return fail(error);
  const [line = 1, ...others] = changes.map(({ path }) => document.lineOf(path));
  const lines = document.text.split('\n');
  const [, lead, value] = /^\s*((?:- )?(?:[\w-]+: +)?)([\w.+-]+)\s*(?:#.*)?$/.exec(lines[line - 1] ?? '') ?? [];
  const example = 'quote' in first && value ? `\n  ${maskLine(`${lead}"${value}"`, linesAround(lines, line - 1))}` : '';
  const evidence =
    others.length > 0 ? [`The same problem is on line ${[...new Set(others)].slice(0, 10).join(', ')}`] : [];
  return {
    ...fail(amend(error, { evidence, fix: `${error.fix}${example && ` Write:${example}`}` })),
    repair: editRepair(file, 'give each value its right type', changes),
  };
}

/** A file that has a kubeconfig's entries is one, whatever mistake its first lines hold. */
function explainHeader(error: KubecredError, { value }: YamlDocument, file: string): Result | undefined {
  if (!isMapping(value) || !hasEntries({ ...value, kind: 'Config' })) return undefined;
  const wrong = Object.entries({ kind: 'Config', apiVersion: 'v1' }).filter(
    ([key, right]) => value[key] && value[key] !== right,
  );
  const fix = `It has the entries of one. Write:\n${wrong.map(([key, right]) => `  ${key}: ${right}`).join('\n')}`;
  const changes = wrong.map(([key, set]) => ({ path: [key], set }));
  return { ...fail(amend(error, { fix })), repair: editRepair(file, 'correct its kind and apiVersion', changes) };
}

/** A sound file also "has text around it", such as a comment or no last line end. Its real fault then remains. */
function persistsAfterRepair(error: KubecredError, { repair }: Result, file: string): boolean {
  try {
    if (repair?.kind === 'unwrap') parseKubeconfig(repair.text, file);
    return false;
  } catch (next) {
    return next instanceof KubecredError && next.code === error.code && next.details.field === error.details.field;
  }
}

/** A better reason than the parser's why these bytes are not a kubeconfig, if there is one. */
export function explainUnparsable(error: KubecredError, bytes: Buffer, file: string): Result {
  if (error.code === 'kubeconfig-too-complex') return fail(error);
  const text = decodeEditable(bytes)?.text ?? '';
  const document = parseYaml(text);
  const isAboutValue = ['kubeconfig-wrong-type', 'kubeconfig-bad-base64'].includes(error.code);
  const joined = explainConcatenation(text, file);
  if (joined) return fail(joined);
  const header =
    error.code === 'kubeconfig-wrong-kind' && !('problem' in document) && explainHeader(error, document, file);
  if (header) return header;
  const mangling = explainMangling(bytes, file);
  if (mangling && !persistsAfterRepair(error, mangling, file)) return mangling;
  // In any encoding of text, a kubeconfig's own keys can be read.
  if (
    error.code === 'kubeconfig-encoding' &&
    !/cluster|context|user/.test(bytes.toString('latin1').replaceAll('\0', ''))
  ) {
    return failure(error.code, 'the file is binary data, and no kubeconfig', {
      origin: { file },
      evidence: [
        'base64 -d gives such data for a text that was never encoded. So does compressing or encrypting a file',
      ],
      fix: 'Write it again from the original. If a job decodes a secret into it, store that secret as base64.',
    });
  }
  if (isAboutValue && !('problem' in document)) {
    const explained = explainTypes(error, document, file);
    if (explained.repair) return explained;
  }
  const tabLine = error.code === 'kubeconfig-syntax' && lineOfMatch(text, TABS.sign);
  if (tabLine)
    return failure(TABS.code, `the kubeconfig ${TABS.what}`, { origin: { file, line: tabLine }, fix: TABS.advice });
  if (!text.trim().includes('\n') && / (?:clusters|users|contexts): +- /.test(text)) {
    return failure('kubeconfig-one-line', 'the kubeconfig has lost its line ends, and with them its structure', {
      origin: { file },
      evidence: ['A shell does this to a variable without quotes, and so does a one-line field for secrets'],
      fix: 'Write it again from its source, with the variable in double quotes: "$SECRET". Or store the secret in base64.',
    });
  }
  const content = OTHER_CONTENT.find(([pattern]) => pattern.test(text.slice(0, 64 * 1024)))?.[1];
  return fail(content ? amend(error, { evidence: [content] }) : error);
}
