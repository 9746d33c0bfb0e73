from sweep_service.cli import main

main(prog_name="sweep")
