export const libraryCodes = {
  'credentials-invalid': 'The credentials option gave no token or certificate.',
  'credentials-failed': 'The credentials function threw an error.',
  'credentials-timeout': 'The credentials function timed out.',
  'kubeconfig-untrusted': 'kubeconfigText names a program or a file, and trusted is not set.',
} as const;
