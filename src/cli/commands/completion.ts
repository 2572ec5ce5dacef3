import { script } from '@bomb.sh/tab';
import { Argument, type Command } from 'commander';
import { addExamples } from '../flags.js';
import { print } from '../output.js';

// The library's script for bash neither falls back on file names nor copes with the colons of an EKS context.
const BASH_ADDITIONS = `__kubecred_complete_whole_words() {
    __kubecred_complete
    local cur
    _get_comp_words_by_ref -n "=:" cur
    __ltrim_colon_completions "$cur"
}
complete -o default -F __kubecred_complete_whole_words kubecred`;

export function define(command: Command): void {
  command
    .description('Print a script that completes commands, flags and the names in your kubeconfig.')
    .addArgument(new Argument('<shell>', 'bash needs bash-completion').choices(['bash', 'zsh', 'fish', 'powershell']))
    .action((shell: string) => {
      script(shell, 'kubecred', 'kubecred');
      if (shell === 'bash') print(BASH_ADDITIONS);
    });
  addExamples(command, 'source <(kubecred completion bash)', 'kubecred completion fish | source');
}
