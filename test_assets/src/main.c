void launch_saxpy(void);
void launch_reduce(void);
void launch_matmul(void);

int main(void) {
  launch_saxpy();
  launch_reduce();
  launch_matmul();
  return 0;
}
