from mynah_cluster.cli.main import main

raise SystemExit(main())
