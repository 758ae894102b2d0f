from lexloom_jobs.cli.main import main

main()
