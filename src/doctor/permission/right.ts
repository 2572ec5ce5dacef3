import { usageError } from '../../core/error.js';
import { quote } from '../../core/text.js';

/** What `--can-i` asks. `resource` is as typed, perhaps a short name, or a path such as `/healthz`. */
export interface Right {
  readonly verb: string;
  readonly resource: string;
  readonly group?: string;
  readonly subresource?: string;
}

export function parseRight(text: string): Right {
  const [, verb = '', rest = ''] = /^([a-z-]+|\*):(\S+)$/i.exec(text.trim()) ?? [];
  if (rest.startsWith('/')) return { verb: verb.toLowerCase(), resource: rest };
  const [, resource, group, subresource] =
    /^([\w-]+|\*)(?:\.([\w.-]+))?(?:\/([\w-]+))?$/.exec(rest.toLowerCase()) ?? [];
  if (resource) return { verb: verb.toLowerCase(), resource, group, subresource };
  throw usageError(
    `${quote(text)} is not of the form VERB:RESOURCE`,
    'Write it like list:pods, create:pods/exec, patch:deployments.apps or get:/healthz.',
  );
}

export function formatResource({ resource, group, subresource }: Right): string {
  return `${resource}${group ? `.${group}` : ''}${subresource ? `/${subresource}` : ''}`;
}
