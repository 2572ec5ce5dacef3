import { formatOrigin } from '../../core/error.js';
import { maskForReport } from '../../core/redact.js';
import { shellQuote } from '../../core/shell-command.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { describeVariable } from './variables.js';

const FLAG = /^--?[a-z][\w-]*(?==|$)/i;
const PUBLIC_FLAG =
  /^--(?:(?:[a-z]+-)*(?:region|profile|cluster|name|id|url|arn|role|server|proxy|context|output|login|environment|version|type|scope|address|auth|file|config)|eval|command)$|^-(?:[ilrce]|[a-z]c|command)$/i;
const SECRET_FLAG = /secret|token|passw|key/i;

/** A secret can start with a dash too, so what follows a flag for one is a flag only if it is plain words. */
function flagAt(words: readonly string[], index: number): string | undefined {
  const [previous = '', word = ''] = [words[index - 1], words[index]];
  const flag = FLAG.exec(word)?.[0];
  const followsSecretFlag = FLAG.exec(previous)?.[0] === previous && SECRET_FLAG.test(previous);
  return followsSecretFlag && !/^(?:-[a-z]|-(?:-[a-z]+)+)$/.test(flag ?? '') ? undefined : flag;
}

/** Any argument can be a secret. Flags, subcommands, paths, URLs and scripts are shown, and the values of known flags. */
function outlineArguments(words: readonly string[]): string[] {
  return words.map((word, index) => {
    const own = flagAt(words, index);
    if (own === word) return word;
    const previous = words[index - 1] ?? '';
    const flag = own ?? (FLAG.exec(previous)?.[0] === previous ? previous : '');
    const value = own ? word.slice(own.length + 1) : word;
    const isShown = flag
      ? !SECRET_FLAG.test(flag) && (PUBLIC_FLAG.test(flag) || /^(?:https?:|[.~]*\/)/.test(value))
      : /^(?:[a-z]{2,12}(?:[-_][a-z]{2,12})*|--)$|[\s/\\]|\.[a-z]{2,3}$/.test(value);
    return `${own ? `${own}=` : ''}${isShown ? shellQuote(maskForReport(value)) : '[hidden]'}`;
  });
}

/** What a stanza would run, for a reader who does not trust the file. */
export function outlinePlugin({ args, env, origin }: ExecSpec, file: string): string[] {
  const variables = env.map(({ name, value }) => describeVariable(name, value.reveal()));
  return [
    ['Using this kubeconfig runs, with your rights:', file, ...outlineArguments(args.map((arg) => arg.reveal()))].join(
      ' ',
    ),
    ...(variables.length > 0 ? [`It sets ${variables.join(', ')}`] : []),
    ...(origin ? [`Read it in full at ${formatOrigin(origin)}`] : []),
  ];
}
