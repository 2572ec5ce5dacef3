import { isDeepStrictEqual } from 'node:util';
import { formatOrigin } from '../../core/error.js';
import { type Host, pathsOf } from '../../core/host.js';
import { quote } from '../../core/text.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import type { Entry, KubeconfigFile } from '../../kubeconfig/parse.js';
import type { Selection } from '../../kubeconfig/select.js';
import type { Hop } from '../finding.js';
import { failure, type Result, warn, warning } from '../result.js';
import { editRepair } from '../repair/change.js';
import { valueAt } from './value-at.js';
import { findStrayKeys, type StrayKey } from './keys.js';
import { legacyAuthError } from './legacy.js';
import { setKubeconfigCommand } from './path-list.js';

const KINDS = ['context', 'cluster', 'user'] as const;
const MOST_STRAY_KEYS = 10;

function describeStrayKey({ path, key, meant, under }: StrayKey, { file, document }: KubeconfigFile): Result {
  const origin = { file, line: document.lineOf(path) };
  const ignored = `kubectl ignores ${quote(key)}`;
  if ((meant ?? key) === 'insecure-skip-tls-verify') {
    const fix = 'Remove it. To trust the server, set certificate-authority.';
    return warning(meant ? 'kubeconfig-misspelt-key' : 'kubeconfig-misplaced-key', ignored, { origin, fix });
  }
  if (!meant) {
    const place = under === 'the top level' ? `at ${under}` : `under "${under}:"`;
    return warning('kubeconfig-misplaced-key', `${ignored} at this level`, {
      origin,
      fix: `Move it, or indent it, so that it is ${place}.`,
    });
  }
  return {
    ...warning('kubeconfig-misspelt-key', `${ignored}: the key is spelled "${meant}"`, {
      origin,
      fix: `Write "${meant}:".`,
    }),
    repair: editRepair(file, `rename ${quote(key)} to "${meant}"`, [{ path, rename: meant }]),
  };
}

/** The hops that fail without this key. */
function hopsNeeding({ path: [list], key, meant = key }: StrayKey): Hop[] {
  if (/^(?:namespace|disable-compression|installHint|as(?:-.*)?)$/.test(meant)) return [];
  if (list === 'users' || meant === 'user') return ['credential', 'identity'];
  return meant === 'proxy-url' ? ['network'] : /^(?:certificate-authority|tls-)/.test(meant) ? ['tls'] : ['kubeconfig'];
}

// With --all, every context asks about the same files.
const strayKeys = new WeakMap<KubeconfigFile, StrayKey[]>();

/** Ignored keys at the top level and in the entries in use. Without a selection, any entry may be the reason. */
export function examineKeys({ files }: Kubeconfig, selection: Selection | undefined): Result[] {
  const results = files.flatMap((file) => {
    const all = strayKeys.get(file) ?? findStrayKeys(file.document.value);
    strayKeys.set(file, all);
    const isInUse = ({ path: [list = '', index] }: StrayKey): boolean => {
      const kind = KINDS.find((name) => `${name}s` === list);
      const entry = kind && selection?.[kind];
      if (!selection || index === undefined) return true;
      return entry?.file === file.file && entry.name === valueAt(file.document.value, [list, index, 'name']);
    };
    return all
      .filter(isInUse)
      .map((key) => ({ ...describeStrayKey(key, file), explains: selection && hopsNeeding(key) }));
  });
  return results.slice(0, MOST_STRAY_KEYS);
}

/** The same relative path means another file in another folder. */
function meaningOf({ fields, file }: Entry<object>, host: Host): object {
  const paths = pathsOf(host);
  const absolute = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'].flatMap((key) => {
    const path = valueAt(fields, [key]);
    return path && typeof path === 'string' ? [[key, paths.resolve(paths.dirname(file), path)]] : [];
  });
  return { ...fields, ...Object.fromEntries(absolute) };
}

function examineShadows({ files }: Kubeconfig, selection: Selection, host: Host): Result[] {
  return KINDS.flatMap((kind) => {
    const used = selection[kind];
    const hidden = files.flatMap((file) => {
      const entry = used && file[`${kind}s`].get(used.name);
      return entry && !isDeepStrictEqual(meaningOf(entry, host), meaningOf(used, host)) ? [entry.originOf()] : [];
    });
    if (!used || hidden.length === 0) return [];
    return warning(
      'kubeconfig-shadowed-name',
      `${hidden.length + 1} files define the ${kind} ${quote(used.name)} differently`,
      {
        origin: used.originOf(),
        evidence: [
          `Used, as the first in KUBECONFIG: ${formatOrigin(used.originOf())}`,
          ...hidden.slice(0, 10).map((origin) => `Ignored: ${formatOrigin(origin)}`),
        ],
        fix: `Rename the ${kind} in one file, and wherever that file refers to it. Or use that file alone:\n${setKubeconfigCommand([hidden[0]?.file ?? used.file], host)}`,
      },
    );
  });
}

function examineAuthPath({ files }: Kubeconfig, { user, cluster }: Selection, host: Host): Result[] {
  const users = valueAt(files.find(({ file }) => file === user?.file)?.document.value, ['users']);
  const written = Array.isArray(users) && users.find((item) => valueAt(item, ['name']) === user?.name);
  const path = valueAt(written, ['user', 'auth-path']);
  if (!user || typeof path !== 'string' || !path) return [];
  const paths = pathsOf(host);
  const file = paths.resolve(paths.dirname(user.file), path);
  const error = legacyAuthError(file, user.originOf('auth-path'), cluster?.fields.server || undefined);
  return [{ ...warn(error), explains: ['credential'] }];
}

/** The placeholders of `kubectl config view` happen to be valid base64. */
export function examineRedaction({ user, cluster }: Selection): Result[] {
  const found = [cluster, user].flatMap((entry) =>
    Object.entries(entry?.fields ?? {})
      .filter(([, value]) => value === 'DATA+OMITTED' || value === 'REDACTED')
      .map(([key]) => ({ key, origin: entry?.originOf(key) })),
  );
  if (found.length === 0) return [];
  return [
    failure('kubeconfig-redacted', 'the kubeconfig is a redacted copy, without its certificates and secrets', {
      origin: found[0]?.origin,
      evidence: [`A placeholder is in ${found.map(({ key }) => key).join(', ')}`],
      fix: 'Copy it again, on the machine that has the original:\n  kubectl config view --raw --minify --flatten',
    }),
  ];
}

/** Warnings about the context, the cluster and the user that are in use. */
export function examineEntries(config: Kubeconfig, selection: Selection, host: Host): Result[] {
  return [
    ...examineKeys(config, selection),
    ...examineShadows(config, selection, host),
    ...examineAuthPath(config, selection, host),
  ];
}
