import type { Command } from 'commander';
import { createHost } from '../../core/host.js';
import { newKubeconfig } from '../../issue/new.js';
import type { NewKubeconfigOptions } from '../../issue/options.js';
import { addExamples, connectOptions } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { addOutputFlags, outOf, printKubeconfig, printWarnings } from '../issued.js';
import { addOidcFlags, execStanza, loadOidcArgs } from '../login/stanza.js';
import { note } from '../output.js';

export function define(command: Command): void {
  addOidcFlags(addOutputFlags(command))
    .description(
      'Write a complete kubeconfig from --server, --certificate-authority and --token-file, --client-certificate or --oidc-issuer-url, without contacting the server. --context, --cluster and --user name its entries. For EKS, GKE or AKS, see "kubecred get-token --help".',
    )
    .option('--embed', 'copy the files into the kubeconfig, instead of referring to them')
    .option('--from-auth-file <file>', 'convert a legacy kubernetes_auth file')
    .option('--dry-run', 'print the kubeconfig with its secrets masked, and write nothing')
    .action((flags: Omit<NewKubeconfigOptions, 'server'>) =>
      interruptible(async (signal) => {
        const { server = '', ...connection } = connectOptions(command);
        const args = await loadOidcArgs(command, createHost(connection.host));
        const options = { ...connection, ...flags, server, out: outOf(flags), signal };
        const written = await newKubeconfig(options, args && execStanza(args));
        printKubeconfig(flags.dryRun ? { ...written, file: undefined } : written);
        if (flags.dryRun) note('Dry run: nothing was written.');
        printWarnings(written);
      }),
    );
  addExamples(
    command,
    'kubecred new --server https://10.0.0.1:6443 --certificate-authority ca.crt --token-file token --out proxy.yaml',
    'kubecred new --server URL --certificate-authority ca.crt --client-certificate me.crt --client-key me.key --embed',
    'kubecred new --server URL --from-auth-file ~/.kubernetes_auth --context prod --merge',
    '# Single sign-on: write a file with no secret, which each team member adds.',
    '# The API server must trust the issuer (its --authentication-config), and',
    '# each user or group needs a role binding.',
    'kubecred new --context prod --server URL --certificate-authority ca.crt --out team.yaml \\',
    '  --oidc-issuer-url URL --oidc-client-id ID --oidc-extra-scope email',
    'kubecred login --from team.yaml',
  );
}
