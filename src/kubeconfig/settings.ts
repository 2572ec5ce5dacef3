import { KubecredError, type Origin } from '../core/error.js';
import { type Host, pathsOf } from '../core/host.js';
import { Secret } from '../core/secret.js';
import type { Entry } from './parse.js';
import type { PemSource } from './target.js';
import type { YamlPath } from './yaml-lines.js';

export type PathHost = Pick<Host, 'cwd' | 'platform'>;

/** A cluster or user with the options laid over it. */
export interface EffectiveEntry<Fields> {
  readonly fields: Fields;
  /** Nothing for a field that came from an option. */
  originOf(...path: YamlPath): Origin | undefined;
  /** The absolute form of a path in `field`: relative to its own file, or for an option to the working directory. */
  absolutePath(field: string, path: string): string;
}

export function overlay<Fields extends object>(
  entry: Entry<Fields> | undefined,
  empty: Fields,
  overrides: Partial<Fields>,
  host: PathHost,
): EffectiveEntry<Fields> {
  const paths = pathsOf(host);
  const given = Object.fromEntries(Object.entries(overrides).filter(([, value]) => value !== undefined));
  const supplier = (field: string | number | undefined): Entry<Fields> | undefined =>
    field !== undefined && Object.hasOwn(given, field) ? undefined : entry;
  return {
    fields: { ...(entry?.fields ?? empty), ...given },
    originOf: (...path) => supplier(path[0])?.originOf(...path),
    absolutePath(field, path) {
      const file = supplier(field)?.file;
      // An absolute path stays as written: its ".." may follow a symbolic link.
      return paths.isAbsolute(path) ? path : paths.resolve(host.cwd, paths.dirname(file ?? '.'), path);
    },
  };
}

export function conflict(
  first: string,
  second: string,
  origin: Origin | undefined,
  fix = `Remove ${second}, or else ${first}.`,
): KubecredError {
  return new KubecredError('kubeconfig-conflict', `${first} and ${second} are both set, and only one may be`, {
    origin,
    fix,
  });
}

export function inlinePem(base64: string, origin: Origin | undefined): PemSource {
  return { data: new Secret(Buffer.from(base64, 'base64').toString()), origin };
}

/** Chooses between a field that names a file and its `-data` form. */
export function pemSource<Field extends string>(
  settings: EffectiveEntry<NoInfer<Record<Field | `${Field}-data`, string>>>,
  field: Field,
): PemSource | undefined {
  const dataField = `${field}-data` as const;
  const [file, data] = [settings.fields[field], settings.fields[dataField]];
  if (file && data) throw conflict(dataField, field, settings.originOf(field));
  if (file) return { file: settings.absolutePath(field, file), origin: settings.originOf(field) };
  return data ? inlinePem(data, settings.originOf(dataField)) : undefined;
}
