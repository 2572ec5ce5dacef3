import * as v from 'valibot';
import type { Origin } from '../../../core/error.js';
import type { YamlPath } from '../../../kubeconfig/yaml-lines.js';
import { valueAt } from '../../kubeconfig/value-at.js';
import { findFlags, type ProgramFlags, isNameOf } from './flags.js';
import type { Program, Setting } from './settings.js';
import { expand, parseAssignments } from './variables.js';
import { type Word, withScripts } from './words.js';

/** A parsed object, and the way from a path in it to a line. An object from a server has no lines. */
export interface LocatedObject {
  readonly value: unknown;
  readonly originOf: (path: YamlPath) => Origin | undefined;
}

const scalar = v.pipe(v.union([v.string(), v.number(), v.boolean()]), v.transform(String));
const words = v.nullish(v.array(v.nullable(scalar, '')), []);
const containersSchema = v.array(
  v.object({
    name: v.optional(scalar, ''),
    image: v.optional(scalar, ''),
    command: words,
    args: words,
    env: v.nullish(v.array(v.object({ name: v.string(), value: v.nullish(scalar) })), []),
  }),
);

const CONTAINERS = [['spec', 'containers'], ['spec', 'template', 'spec', 'containers'], ['containers']];

const FIELDS: Readonly<Record<string, readonly string[]>> = {
  'anonymous-auth': ['authentication', 'anonymous', 'enabled'],
  'authentication-token-webhook': ['authentication', 'webhook', 'enabled'],
  'client-ca-file': ['authentication', 'x509', 'clientCAFile'],
  'authorization-mode': ['authorization', 'mode'],
  'enable-debugging-handlers': ['enableDebuggingHandlers'],
  'tls-cert-file': ['tlsCertFile'],
};

export const KUBELET_FIELDS = Object.keys(FIELDS);

export function within({ value, originOf }: LocatedObject, path: YamlPath): LocatedObject {
  return { value: valueAt(value, path), originOf: (rest) => originOf([...path, ...rest]) };
}

/** The flags of the container that runs the program, in a pod or in anything with a pod template. */
export function containerFlags(program: Program, manifest: LocatedObject): ProgramFlags | undefined {
  const path = CONTAINERS.find((candidate) => valueAt(manifest.value, candidate)) ?? [];
  const parsed = v.safeParse(containersSchema, valueAt(manifest.value, path));
  const commands = (parsed.success ? parsed.output : []).flatMap((container, index) => {
    const wordsOf = (key: 'command' | 'args'): Word[] =>
      container[key].map((text, at) => ({ text, origin: manifest.originOf([...path, index, key, at]) }));
    const written = [...wordsOf('command'), ...wordsOf('args')];
    // The image's own entry point may be the program.
    const isProgram = isNameOf(program, container.name) || isNameOf(program, container.image);
    const scripts = withScripts([
      { text: isProgram ? program : 'entry-point', origin: written[0]?.origin },
      ...written,
    ]);
    const env = container.env.flatMap(({ name, value }): [string, Word][] =>
      typeof value === 'string' ? [[name, { text: value }]] : [],
    );
    const variables = new Map([...env, ...parseAssignments(scripts)]);
    return expand(scripts, variables);
  });
  return findFlags(program, commands);
}

/** A KubeletConfiguration, on its own or as /configz wraps it. */
export function configurationFlags(outer: LocatedObject, isComplete: boolean): ProgramFlags | undefined {
  const isWrapped = valueAt(outer.value, ['kubeletconfig']) !== undefined;
  const manifest = isWrapped ? within(outer, ['kubeletconfig']) : outer;
  const kind = valueAt(manifest.value, ['kind']);
  const values = new Map<string, Setting>();
  for (const [flag, path] of Object.entries(FIELDS)) {
    const parsed = v.safeParse(scalar, valueAt(manifest.value, path));
    if (parsed.success && parsed.output !== '')
      values.set(flag, { value: parsed.output, origin: manifest.originOf(path) });
  }
  const isWhole = isWrapped || kind === 'KubeletConfiguration';
  // With no kind it is an excerpt, which shows what it holds and no more.
  if (!isWhole && (kind !== undefined || values.size === 0)) return undefined;
  return { values, isComplete: isComplete && isWhole, origin: manifest.originOf(['authentication', 'x509']) };
}
