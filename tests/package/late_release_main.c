/* The program around late_release.c. */
__declspec(dllimport) void run_model(void);

int main(void) {
  run_model();
  return 0;
}
