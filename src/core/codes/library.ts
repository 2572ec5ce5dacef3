export const libraryCodes = {
  'credentials-invalid': 'The credentials option, or what its function returned, is not a token or a certificate.',
  'credentials-failed': 'The credentials function threw an error.',
  'credentials-timeout': 'The credentials function exceeded its time limit.',
  'kubeconfig-untrusted': 'kubeconfigText names a program or a file, and trusted is not set.',
} as const;
